import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Copies, FileChanged } from '../../agent/chrome-files/snapshot/copies.ts';
import { databaseFiles, statFile } from '../../agent/chrome-files/snapshot/listing.ts';
import { CorruptStore, groupIntoStores, StoreReader } from '../../agent/saves/save/stores.ts';
import { newHashKey } from '../../agent/saves/transfer/blocks.ts';
import { scratchFolder } from '../support/tools.ts';

const NAME = '1/IndexedDB/AAAA';
const hashKey = newHashKey();

/** A database with the tables that a fingerprint reads, kept open and locked as Chrome keeps it. */
function newStore() {
  const folder = scratchFolder();
  const path = join(folder, 'db');
  const db = new Database(path).exec(`
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = 10;
    CREATE TABLE indexed_db_metadata (name, version);
    CREATE TABLE object_stores (id, name, key_path, auto_increment);
    CREATE TABLE indexes (object_store_id, id, name, key_path, is_unique, multi_entry);
    CREATE TABLE blob_references (blob_row_id, record_row_id);
    CREATE TABLE records (row_id INTEGER PRIMARY KEY, object_store_id, compression_type, key, value);
    CREATE UNIQUE INDEX by_key ON records (object_store_id, key);`);
  const put = (key, value) =>
    db.prepare('INSERT OR REPLACE INTO records VALUES (NULL, 1, 0, ?, ?)').run(Buffer.from(String(key)), value);
  const take = (copies = new Copies(mkdtempSync(`${folder}/`), true)) => {
    while (statFile(path).racyForMs > 0);
    for (const [name, file] of databaseFiles(folder, 'db')) copies.take(name.replace('db', NAME), file);
    return copies;
  };
  const describe = (base, copies = take()) =>
    new StoreReader(copies, hashKey, false).describe(
      [...groupIntoStores(copies.taken.keys()).values()][0],
      base,
      async () => ({ hasLiveRecords: false, mayBeEmpty: true }),
    );
  const checkpoint = (mode = 'TRUNCATE') => db.pragma(`wal_checkpoint(${mode})`);
  return { db, path, folder, put, take, describe, checkpoint };
}

const contentsOf = (db) => db.prepare('SELECT hex(key) || hex(value) FROM records ORDER BY key').pluck().all().join();

/** Values differ only in their last byte, which lies on the last of their pages. */
const markedValue = (size, mark) => Buffer.alloc(size, 7).fill(mark, size - 1);
const key = fc.nat(400);
const size = fc.constantFrom(1, 300, 4060, 4070, 10_000, 30_000);
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ put: key, size, mark: fc.nat(1) }) },
  fc.record({ rewrite: key }),
  fc.record({ removeFrom: key }),
  fc.record({ refillWith: key }),
  fc.record({ rollBack: fc.constant(true) }),
  fc.record({ checkpoint: fc.constantFrom('PASSIVE', 'TRUNCATE') }),
);

test('S1 S7 a fingerprint made from the changed pages alone differs exactly when the records do, and the image is the database', async () => {
  let reusedParts = 0;
  const property = fc.asyncProperty(size, fc.array(step, { minLength: 4, maxLength: 10 }), async (size, steps) => {
    const { db, folder, put, take, describe, checkpoint } = newStore();
    const fill = (marked) => {
      db.exec('DELETE FROM records');
      for (let n = 0; n < 300; n++) put(n, markedValue(Math.min(size, 10_000), Number(n === marked)));
    };
    db.transaction(fill)();
    checkpoint();
    // Taken again after each step, as a snapshot does with what Chrome has changed.
    const copies = take();
    let [base, contents] = [await describe(undefined, copies), contentsOf(db)];
    for (const step of steps) {
      if ('put' in step) put(step.put, markedValue(step.size, step.mark));
      if ('rewrite' in step)
        db.exec(
          `INSERT OR REPLACE INTO records SELECT NULL, 1, 0, key, value FROM records WHERE row_id = ${step.rewrite}`,
        );
      if ('removeFrom' in step) db.exec(`DELETE FROM records WHERE row_id - ${step.removeFrom} BETWEEN 0 AND 40`);
      if ('refillWith' in step) db.transaction(fill)(step.refillWith);
      if ('checkpoint' in step) checkpoint(step.checkpoint);
      if ('rollBack' in step) fill(db.exec('BEGIN') && 1);
      take(copies);
      if ('rollBack' in step) db.exec('ROLLBACK');

      const now = await describe(base, copies);
      expect(now.print).toBe((await describe(undefined, take(new Copies(mkdtempSync(`${folder}/`))))).print);
      expect(now === base).toBe(contentsOf(db) === contents);
      if (now !== base) reusedParts += now.parts.filter(({ id }) => base.parts.some((part) => part.id === id)).length;
      [base, contents] = [now, contentsOf(db)];
    }
    const image = copies.imageOf(NAME);
    writeFileSync(
      join(folder, 'restored'),
      image.open((read) => read(Buffer.alloc(image.size), 0)),
    );
    const restored = new Database(join(folder, 'restored'));
    expect([restored.pragma('integrity_check', { simple: true }), contentsOf(restored) === contents]).toEqual([
      'ok',
      true,
    ]);
    for (const each of [db, restored]) each.close();
    rmSync(folder, { recursive: true });
  });
  await fc.assert(property, {
    seed: Number(process.env.FUZZ_SEED ?? 1),
    endOnFailure: true,
    numRuns: Number(process.env.FUZZ_RUNS ?? 20),
  });
  expect(reusedParts).toBeGreaterThan(0);
});

function largeStore() {
  const store = newStore();
  for (let n = 0; n < 400; n++) store.put(n, randomBytes(10_000));
  store.checkpoint();
  return store;
}

test("S7 reading a hard-linked database leaves Chrome's file as it is, and a write by Chrome is noticed", async () => {
  const { path, put, take, describe, checkpoint } = largeStore();
  put('late', randomBytes(10));
  const [before, copies] = [readFileSync(path), take()];
  await describe(undefined, copies);
  copies.assertLinksUnchanged();
  expect(readFileSync(path).equals(before)).toBe(true);
  checkpoint();
  expect(() => copies.assertLinksUnchanged()).toThrow(FileChanged);
});

test.each([
  ['records', 'leaf', 0xff],
  ['records', 'overflow', 0],
  ['by_key', 'leaf', 0],
])(
  'D4 one damaged page of a large database (%s, %s) is found without reading the others',
  async (table, type, byte) => {
    const { db, path, put, describe } = largeStore();
    const base = await describe(undefined);
    put('late', randomBytes(10));
    const page = db.prepare('SELECT min(pageno) FROM dbstat WHERE name = ? AND pagetype = ?').pluck().get(table, type);
    db.close();
    writeFileSync(path, readFileSync(path).fill(byte, (page - 1) * 4096, page * 4096));
    await expect(describe(base)).rejects.toThrow(CorruptStore);
  },
);
