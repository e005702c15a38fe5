import { cpSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { TestOrb } from '../support/orb.ts';
import { freePort, TestServer } from '../support/server.ts';
import { orbOn } from '../support/wire-orb.ts';

// Release 0.1.0 wrote this server folder and this orb's home, which is stored without Chrome's folder. The profile was
// signed in to kept.test and left.test. With the server away, the orb then logged in to joined.test and localhost,
// logged out of left.test, changed an entry of notes.test, and was stopped.
const FIXTURE = 'test/browser/formats/1';

test("D6 D2 X3: an orb's home of format 1 opens after the upgrade, and its queue is sent", async () => {
  const server = new TestServer(await freePort());
  const orb = new TestOrb(server.url, '', await freePort());
  onTestFinished(() => orb.close().then(() => server.close()));
  cpSync(`${FIXTURE}/server`, server.folder, { recursive: true });
  cpSync(`${FIXTURE}/home`, orb.home.root, { recursive: true });
  expect(await orb.run('status')).toMatchObject({ profile: 'Work', pending: 4 });

  const client = (await server.start()).client(readFileSync(`${FIXTURE}/user-token.txt`, 'utf8'));
  await orb.start();
  expect(await orb.inStep()).toMatchObject({ profile: 'Work', problems: [] });

  const other = await orbOn(client, 'Work');
  expect(Object.fromEntries([...other.sites.keys()].map((site) => [site, other.values(site)]))).toEqual({
    'kept.test': { sid: 'kept' },
    'joined.test': { sid: 'new' },
    localhost: { sid: 'dev' },
    'left.test': {},
    'notes.test': { draft: 'unsent' },
  });
  const cookies = await orb.cookies('test');
  expect(cookies.map(({ domain, value }) => `${domain} ${value}`).sort()).toEqual([
    'joined.test new',
    'kept.test kept',
  ]);
});
