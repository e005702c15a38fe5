import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startFirebase } from '../sites/firebase.ts';
import { withDatabase } from '../support/database.ts';
import { useFleet } from '../support/fleet.ts';
import { runCommand } from '../support/orb.ts';
import { problemsOf, restart } from '../support/saving-fleet.ts';
import { CHROME_ARGS } from '../support/site.ts';
import { LEVELDB_ONLY } from '../support/site-data.ts';

const fleet = useFleet();

async function tab(orb, host) {
  const page = await withDatabase(await orb.open(fleet.site.secureUrl(host)));
  onTestFinished(() => page.close().catch(() => {}));
  return page;
}
const liveKeys = async (host) =>
  Object.keys(await fleet.values(host))
    .filter(Boolean)
    .sort();
const isCounted = async (host) => (await fleet.client.getProfile('Work')).signedInSites.includes(host);

test('M12 M7 H1: Firebase signs in and out in every orb with no reload, and an older save undoes neither', async () => {
  const { a, b, client } = fleet;
  const firebase = await startFirebase();
  onTestFinished(firebase.close);
  const statesOf = (page) => expect.poll(() => page.evaluate(() => states));
  const [here, there] = await Promise.all([a, b].map((orb) => orb.open(firebase.origin)));
  for (const page of [here, there]) await statesOf(page).toEqual([null]);

  await here.evaluate(() => signIn('ada@example.com'));
  await statesOf(there).toEqual([null, 'ada@example.com']);
  expect(await isCounted('firebase.test')).toBe(true);
  expect(await liveKeys('firebase.test')).toEqual(['"firebase:authUser:test-key:[DEFAULT]"']);
  await a.run('save');
  const rotated = await there.evaluate(() => token(true));
  await expect.poll(() => here.evaluate(() => token(false))).toBe(rotated);

  const c = await fleet.startOrb();
  const fresh = await c.open(firebase.origin);
  await statesOf(fresh).toEqual(['ada@example.com']);
  expect(await fresh.evaluate(() => token(false))).toBe(rotated);
  await fresh.close();
  await c.run('stop');

  await there.evaluate(() => signOut());
  await statesOf(here).toEqual([null, 'ada@example.com', null]);
  expect(await isCounted('firebase.test')).toBe(false);
  for (const orb of [await c.start(), await fleet.startOrb()])
    await statesOf(await orb.open(firebase.origin)).toEqual([null]);

  await here.evaluate(() => signIn('bob@example.com'));
  await statesOf(there).toEqual([null, 'ada@example.com', null, 'bob@example.com']);
  await client.signOutSite('Work', 'firebase.test');
  for (const page of [here, there]) await expect.poll(() => page.evaluate(() => states.at(-1))).toBe(null);
  await Promise.all([here.close(), there.close()]);
});

test('M12 L7: a record keeps its types, and an orb with no tab gets its database with the same layout', async () => {
  const { a, b, site } = fleet;
  const here = await tab(a, 'types.test');
  const requests = site.requests.length;
  await here.evaluate(async () => {
    const made = await openDatabase(7, (database) => {
      database
        .createObjectStore('auth', { keyPath: ['tenant', 'user.id'] })
        .createIndex('byTag', 'tags', { multiEntry: true, unique: true });
      database.createObjectStore('notes', { autoIncrement: true });
    });
    made.close();
    const value = {
      tenant: 't',
      user: { id: 1 },
      tags: ['x'],
      accessToken: 'secret',
      at: new Date(5),
      big: 2n ** 70n,
      none: undefined,
      zero: -0,
    };
    Object.assign(value, {
      map: new Map([[1, new Set([/a/g])]]),
      bytes: Uint16Array.of(1, 65_535),
      file: new File(['ü'], 'a.txt'),
      $: 'half \ud83c',
      self: value,
    });
    await inStore('notes', (store) => store.put({ text: 'ordinary' }));
    await inStore('auth', (store) => store.put(value));
  });
  await expect.poll(() => liveKeys('types.test')).toEqual(['["t",1]']);
  await b.inStep();
  expect(site.requests).toHaveLength(requests);

  const there = await tab(b, 'types.test');
  const describe = async () => {
    const value = await get(['t', 1]);
    if (!value) return undefined;
    const database = await openDatabase();
    const [auth, notes] = ['auth', 'notes'].map((name) => database.transaction(name).objectStore(name));
    const { keyPath, multiEntry, unique } = auth.index('byTag');
    database.close();
    const { file, self, $, ...rest } = value;
    return [
      database.version,
      auth.keyPath,
      keyPath,
      multiEntry,
      unique,
      notes.autoIncrement,
      file.name,
      await file.text(),
      self === value,
      JSON.stringify($),
      rest,
    ];
  };
  await expect.poll(() => there.evaluate(describe)).toEqual(await here.evaluate(describe));
  expect(await there.evaluate(() => get(1, 'notes'))).toBeUndefined();
});

test('M12: a page that holds its database open gets the record, and can still upgrade and delete it', async () => {
  const [here, there] = await Promise.all([fleet.a, fleet.b].map((orb) => tab(orb, 'held.test')));
  await there.evaluate(async () => {
    await put('theme', 'dark');
    window.held = await openDatabase();
  });
  await here.evaluate(() => put('session', { token: 'one' }));
  await expect.poll(() => there.evaluate(() => get('session'))).toEqual({ token: 'one' });

  // A record of a store that this orb's older database lacks waits for the page's own upgrade.
  const upgrade = async () => (await openDatabase(2, (database) => database.createObjectStore('keys'))).close();
  await here.evaluate(upgrade);
  await here.evaluate(() => put('api_key', 'two', 'keys'));
  await expect.poll(() => liveKeys('held.test')).toEqual(['"api_key"', '"session"']);
  await fleet.b.inStep();
  expect(await there.evaluate(async () => held.close() ?? (await indexedDB.databases()))).toEqual([
    { name: 'app', version: 1 },
  ]);
  await there.evaluate(upgrade);
  await expect.poll(() => there.evaluate(() => get('api_key', 'keys'))).toBe('two');

  const deleted = () =>
    new Promise((done) =>
      Object.assign(indexedDB.deleteDatabase('app'), {
        onsuccess: () => done('deleted'),
        onblocked: () => done('blocked'),
      }),
    );
  expect(await there.evaluate(deleted)).toBe('deleted');
  await expect.poll(() => here.evaluate(() => get('session'))).toBeUndefined();
});

test('M12 M6: a sign-out beats a rotation, and one made while the agent was down is found', async () => {
  const { a, b } = fleet;
  const [here, there] = await Promise.all([a, b].map((orb) => tab(orb, 'race.test')));
  await here.evaluate(() => put('session', { token: 'one' }));
  await expect.poll(() => there.evaluate(() => get('session'))).toEqual({ token: 'one' });
  await a.inStep();
  await a.killAgent();
  await here.evaluate(() => remove('session'));
  await (await tab(a, 'unseen.test')).evaluate(() => put('session', { token: 'new' }));
  await there.evaluate(() => put('session', { token: 'two' }));
  await expect.poll(() => fleet.values('race.test')).toMatchObject({ '"session"': '{"token":"two"}' });
  await a.start();
  await expect.poll(() => there.evaluate(() => get('session'))).toBeUndefined();
  await expect.poll(() => liveKeys('unseen.test')).toEqual(['"session"']);
});

test('M12 L8: a token is found in a large store that is written without pause, and nothing else of it syncs', async () => {
  const here = await tab(fleet.a, 'large.test');
  await here.evaluate(async () => {
    await inStore('auth', (store) => Array.from({ length: 3000 }, (_, at) => store.put({ at }, `note-${at}`)).at(-1));
    for (let at = 0; at < 200; at++) await put('counter', at);
    await put('access_token', 'one');
  });
  await expect.poll(() => liveKeys('large.test')).toEqual(['"access_token"']);
});

test('M12 S2: a sign-in with a non-extractable key stays with the saves, and status says so', async () => {
  const { a } = fleet;
  const here = await tab(a, 'bound.test');
  const bind = async (token) =>
    put('session', { token, key: await crypto.subtle.generateKey({ name: 'HMAC', hash: 'SHA-256' }, false, ['sign']) });
  for (const token of ['one', 'two']) await here.evaluate(bind, token).then(() => a.run('save'));
  expect((await a.cli('status')).stdout).toMatch(/bound\.test .* saves/);
  expect(await liveKeys('bound.test')).toEqual([]);
  const there = await tab(await fleet.startOrb(), 'bound.test');
  expect(await there.evaluate(() => get('session').then(({ token, key }) => [token, key.extractable]))).toEqual([
    'two',
    false,
  ]);
});

test.each([
  ['SQLite', []],
  ['LevelDB', [LEVELDB_ONLY]],
])("M12 S4: a rotation alone does not make two orbs' saves conflict (%s)", async (name, flags) => {
  await fleet.client.createProfile({ name });
  const start = () =>
    fleet.startOrb({ profile: name }, { AMP_PROFILE_CHROME_ARGS: JSON.stringify([...CHROME_ARGS, ...flags]) });
  const first = await start();
  const here = await tab(first, 'rotation.test');
  const rotate = (to) => Promise.all([put('access_token', to), put('user', { refreshToken: to })]);
  const second = await start();
  await here.evaluate(rotate, 'one');
  await here.evaluate(() => put('theme', 'dark'));
  // The database that the agent has made in the second orb is no save, and does not beat the first orb's.
  await expect.poll(async () => (await tab(second, 'rotation.test')).evaluate(() => get('user'))).toBeDefined();
  for (const orb of [second, first]) await orb.run('save');
  await restart(second);
  await (await tab(second, 'rotation.test')).evaluate(() => put('draft', 'kept', 'notes'));
  await here.evaluate(rotate, 'two');
  for (const orb of [first, second]) await orb.run('save');
  expect([await problemsOf(first), await problemsOf(second)]).toEqual([[], []]);
  await restart(first);
  expect(
    await (await tab(first, 'rotation.test')).evaluate(() =>
      Promise.all([get('theme'), get('draft', 'notes'), get('access_token')]),
    ),
  ).toEqual(['dark', 'kept', 'two']);
});

test('M12 M7: a save that holds a token beside other records brings neither a signed-out nor a replaced one back', async () => {
  const { a } = fleet;
  const here = await tab(a, 'older.test');
  await here.evaluate(() =>
    Promise.all([put('session', { token: 'one' }), put('api_key', 'one'), put('theme', 'dark')]),
  );
  await a.run('save');
  await here.evaluate(() => remove('session').then(() => put('api_key', 'two')));
  await a.inStep();
  const there = await tab(await fleet.startOrb(), 'older.test');
  expect(await there.evaluate(() => Promise.all(['session', 'api_key', 'theme'].map((key) => get(key))))).toEqual([
    undefined,
    'two',
    'dark',
  ]);
});

test("M12 H2: Playwright's own state files carry these records in and out", async () => {
  const { a, b, server, site, token } = fleet;
  const asOwner = (...args) =>
    runCommand([...args, '--json'], { AMP_PROFILE_URL: server.url, AMP_PROFILE_TOKEN: token });
  const inContext = async (options) =>
    withDatabase(
      await (await a.browser())
        .newPage(options)
        .then((page) => page.goto(site.secureUrl('state.test')).then(() => page)),
    );
  const session = { token: 'one', at: new Date(5), scopes: [1n, null], bytes: Uint8Array.of(7) };
  const source = await inContext();
  await source.evaluate(
    (session) => Promise.all([put(['user', 1], session), put('draft', 'ordinary', 'notes')]),
    session,
  );
  const file = join(a.folder, 'state.json');
  writeFileSync(file, JSON.stringify(await source.context().storageState({ indexedDB: true })));

  expect((await asOwner('import', 'Work', file)).json).toMatchObject({
    records: 1,
    skipped: [{ what: expect.stringMatching(/IndexedDB records .*\(1\)/) }],
  });
  const there = await tab(b, 'state.test');
  await expect.poll(() => there.evaluate(() => get(['user', 1]))).toEqual(session);

  await asOwner('export', 'Work', '--site', 'state.test', '--out', file);
  const target = await inContext({ storageState: JSON.parse(readFileSync(file, 'utf8')) });
  expect(await target.evaluate(() => get(['user', 1]))).toEqual(session);
  await Promise.all([source.close(), target.close()]);
});
