import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { Copies } from '../../agent/chrome-files/snapshot/copies.ts';
import { dataFilesUnder } from '../../agent/chrome-files/snapshot/listing.ts';
import { snapshot } from '../../agent/chrome-files/snapshot/snapshot.ts';
import { scratchFolder } from '../support/tools.ts';

/** Takes two databases, of which the busy ones count up whenever their files are listed outside a pause. */
function snapshotWhileWriting(busy) {
  const folder = scratchFolder();
  const databases = ['a', 'b'].map((name) => {
    const db = new Database(join(folder, name));
    onTestFinished(() => db.close());
    return db.exec('PRAGMA journal_mode = WAL; CREATE TABLE counter (n); INSERT INTO counter VALUES (0)');
  });
  const pause = {
    count: 0,
    isOn: false,
    during(work) {
      Object.assign(pause, { count: pause.count + 1, isOn: true });
      const result = work();
      pause.isOn = false;
      return result;
    },
  };
  const list = () => {
    if (!pause.isOn) for (const db of databases.slice(0, busy)) db.exec('UPDATE counter SET n = n + 1');
    return dataFilesUnder(folder);
  };
  const copies = new Copies(scratchFolder());
  snapshot(list, copies, pause);
  const counts = ['a', 'b'].map((name) => {
    const [image, path] = [copies.imageOf(name), join(scratchFolder(), name)];
    writeFileSync(
      path,
      image.open((read) => read(Buffer.alloc(image.size), 0)),
    );
    const db = new Database(path);
    onTestFinished(() => db.close());
    return db.prepare('SELECT n FROM counter').pluck().get();
  });
  return { counts, pauses: pause.count };
}

test('S7 a site that writes to one database is taken at one of its commits, with no pause', () => {
  expect(snapshotWhileWriting(1)).toEqual({ counts: [expect.toSatisfy((n) => n > 0), 0], pauses: 0 });
});

test('S7 one that writes to two is paused once, and both are taken at the same instant', () => {
  const { counts, pauses } = snapshotWhileWriting(2);
  expect(counts[0]).toBeGreaterThan(0);
  expect([counts[1], pauses]).toEqual([counts[0], 1]);
});
