import { copyFileSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findChrome } from '../../agent/chrome/find.ts';
import { chromeFlags } from '../../agent/chrome/flags.ts';
import { useSavingFleet, withArguments } from '../support/saving-fleet.ts';

const newWorld = useSavingFleet();

const SQLITE_FEATURES = ['DomStorageSqlite', 'DomStorageSqliteMigration', 'DomStorageSqliteNewDatabases'];
const sqliteFile = (orb) => join(orb.home.chrome, 'Default', 'LocalStorage');
const store = (entries) => void Object.assign(localStorage, entries);

/** Makes the orb's Chrome keep local storage in SQLite whatever the agent asks for, after running a shell command. */
function forceSqlite(orb, before = '') {
  const program = findChrome(process.env.AMP_PROFILE_CHROME);
  orb.env.AMP_PROFILE_CHROME = join(orb.folder, 'chrome');
  const script = `#!/bin/sh\n${before}\nexec ${program} "$@" --disable-features=None --enable-features=DomStorageSqlite`;
  writeFileSync(orb.env.AMP_PROFILE_CHROME, script, { mode: 0o755 });
}

/** A stopped orb whose SQLite store holds the token `old`, which is also the profile's. */
async function convertedOrb(world) {
  const orb = await world.newOrb();
  forceSqlite(orb);
  await orb.start();
  const page = await orb.open(world.url('a.test'));
  await page.evaluate(store, { access_token: 'old', theme: 'dark' });
  await expect.poll(() => world.values('a.test', world.profile.id)).toEqual({ access_token: 'old', theme: 'dark' });
  await page.close();
  await orb.run('stop');
  expect(existsSync(sqliteFile(orb))).toBe(true);
  return orb;
}

test("M7: every feature that moves local storage to SQLite is off, even if the user's arguments turn it on", () => {
  const extraArguments = [`--enable-features=Mine,${SQLITE_FEATURES.join(':a/b,')}<Trial`];
  const flags = chromeFlags('/folder', { cdpPort: 1, extraArguments });
  const listOf = (name) => flags.find((flag) => flag.startsWith(name)).split(/[=,]/);
  expect(listOf('--disable-features')).toEqual(expect.arrayContaining(SQLITE_FEATURES));
  expect(listOf('--enable-features').slice(2)).toEqual(['Mine']);
});

test('M7: a folder whose local storage was moved to SQLite is healed, and its signed-out token is gone', async () => {
  const world = await newWorld();
  const orb = await convertedOrb(world);
  await world.client.signOutSite(world.profile.id, 'a.test');
  Object.assign(orb.env, withArguments(`--enable-features=${SQLITE_FEATURES}`), {
    AMP_PROFILE_CHROME: process.env.AMP_PROFILE_CHROME,
  });
  await orb.start();
  expect(await orb.visit(world.url('a.test'), () => firstSeen)).toEqual({ theme: 'dark' });
  expect(existsSync(sqliteFile(orb))).toBe(false);
});

test('M7 L5: a start fails if Chrome sees the right names in local storage, but older values', async () => {
  const world = await newWorld();
  const orb = await convertedOrb(world);
  await (await world.startOrb()).visit(world.url('a.test'), store, { access_token: 'new' });
  await expect.poll(() => world.values('a.test', world.profile.id)).toMatchObject({ access_token: 'new' });
  const older = join(orb.folder, 'older');
  copyFileSync(sqliteFile(orb), older);
  forceSqlite(orb, `cp ${older} ${sqliteFile(orb)}`);
  expect(await orb.cli('agent', '--detach')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('does not read the local storage'),
  });
});
