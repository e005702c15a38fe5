import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../support/orb.ts';
import { problemsOf, renamed, restart, unitsOf, useSavingFleet, withArguments } from '../support/saving-fleet.ts';
import { fill, LEVELDB_ONLY, put, records, richData } from '../support/site-data.ts';

const newWorld = useSavingFleet();

test('S2 P2 a new orb has IndexedDB with its keys and blobs, files and buckets, each in its partition, and no cache', async () => {
  const { startOrb, url } = await newWorld();
  const inFrame = async (orb, top, message) =>
    (await orb.open(url(top, '/', { html: `<iframe src="${url('widget.test')}"></iframe>` })))
      .frames()[1]
      .evaluate(richData, message);
  const read = async (orb, [own, one, two] = []) => [
    await orb.visit(url('widget.test'), richData, own),
    await inFrame(orb, 'one.test', one),
    await inFrame(orb, 'two.test', two),
  ];
  const a = await startOrb();
  const written = await read(a, ['own', 'one', 'two']);
  expect(written[1]).toMatchObject({ extractable: false, texts: ['one', 'one', 'one', 'one'], caches: ['cache'] });
  await a.run('save');

  const b = await startOrb();
  expect(await read(b)).toEqual(written.map((found) => ({ ...found, caches: [] })));
  // S1: that was only a visit, although Chrome rewrote files for it.
  expect((await b.run('stop')).saves).toEqual({ lastSave: null, problems: [], failed: false });
});

test.each([
  ['SQLite', {}],
  ['LevelDB', withArguments(LEVELDB_ONLY)],
])('S1 on %s, a database that is made anew and differs only in the last byte of a blob is a change', async (_, env) => {
  const { startOrb, url } = await newWorld();
  const a = await startOrb(env);
  const makeBlob = (last) => new Blob([new Uint8Array(6e6), last]);
  for (const last of ['a', 'b']) {
    const page = await a.open(url('blob.test'));
    const session = await page.context().newCDPSession(page);
    await session.send('Storage.clearDataForOrigin', { origin: new URL(page.url()).origin, storageTypes: 'indexeddb' });
    await page.evaluate(`(${put})(['file', (${makeBlob})('${last}')])`);
    await page.close();
    await a.run('save');
  }
  const page = await (await startOrb()).open(url('blob.test'));
  expect(await page.evaluate(`(${records})().then(({ file }) => file.slice(-1).text())`)).toBe('b');
});

test('S3 S4 S6 each orb saves its own sites, the first wins on the same one, and the loser never overwrites it', async () => {
  const { startOrb, url } = await newWorld();
  const [a, b] = await Promise.all([startOrb(), startOrb()]);
  for (const [orb, name] of [
    [a, 'a'],
    [b, 'b'],
  ]) {
    for (const host of ['both.test', `${name}.test`]) await orb.visit(url(host), put, ['by', name]);
    await orb.run('save');
  }
  expect(await problemsOf(b)).toEqual(['lost both.test']);
  expect((await b.cli('status')).stdout).toMatch(/another change to the data of both\.test/);
  expect(await b.visit(url('both.test'), records)).toEqual({ by: 'b' });

  await b.visit(url('both.test'), put, ['again', 'b']);
  await restart(b);
  const found = await Promise.all(['both', 'a', 'b'].map((name) => b.visit(url(`${name}.test`), records)));
  expect(found).toEqual([{ by: 'a' }, { by: 'a' }, { by: 'b' }]);
  await b.visit(url('both.test'), put, ['then', 'b']);
  expect((await b.run('save')).saves.problems).toEqual([]);
});

test("S1 L5 an empty database that a visit makes, or a bucket's expiry, does not beat another orb's change", async () => {
  const world = await newWorld();
  const { startOrb, url } = world;
  const a = await startOrb();
  const units = unitsOf(world, a);
  await a.visit(url('bucket.test'), richData, 'one');
  await a.run('save');
  const content = renamed((await units.find('bucket.test')).content, 'expired.test');
  content.buckets.find(({ name }) => name === 'inbox').expiration = '13000000000000000';
  await units.commit(content);

  const b = await startOrb();
  await a.visit(url('new.test'), put, ['draft', 1]);
  await b.visit(url('new.test'), fill, 0);
  const page = await b.open(url('expired.test'));
  await expect.poll(() => page.evaluate(() => navigator.storageBuckets.keys())).toEqual([]);
  expect((await b.run('stop')).saves).toEqual({ lastSave: null, problems: [], failed: false });
  expect((await a.run('save')).saves.problems).toEqual([]);
});

test('S1 on LevelDB, an empty database beside a saved one is no change, but a new store in that one is', async () => {
  const { startOrb, url } = await newWorld();
  const a = await startOrb(withArguments(LEVELDB_ONLY));
  const lastSave = async () => (await a.run('save')).saves.lastSave;
  await a.visit(url('a.test'), put, ['n', 1]);
  const first = await lastSave();
  await a.visit(url('a.test'), fill, 0);
  expect(await lastSave()).toEqual(first);
  await a.visit(url('a.test'), () => {
    const opening = indexedDB.open('db', 2);
    opening.onupgradeneeded = () => opening.result.createObjectStore('more');
    return new Promise((done) => opening.addEventListener('success', () => done()));
  });
  expect(await lastSave()).not.toEqual(first);
});

test('S2 X3 a database with no name, one that was emptied, and a host that is no longer excluded are saved', async () => {
  const { startOrb, url, client, profile } = await newWorld();
  await client.updateProfile(profile.id, { neverSync: ['private.test'] });
  const a = await startOrb();
  const count = async (change) => {
    const result = (request) => new Promise((done) => request.addEventListener('success', () => done(request.result)));
    const opening = indexedDB.open('');
    opening.onupgradeneeded = () => change && opening.result.createObjectStore('s');
    const transaction = (await result(opening)).transaction('s', 'readwrite');
    if (change) transaction.objectStore('s')[change](1, 1);
    const counting = transaction.objectStore('s').count();
    await new Promise((done) => transaction.addEventListener('complete', done));
    return counting.result;
  };
  const hosts = ['nameless.test', 'emptied.test', 'private.test'];
  for (const host of hosts) await a.visit(url(host), count, 'put');
  await a.run('save');
  await a.visit(url('emptied.test'), count, 'clear');
  await restart(a);
  await a.run('save');
  await client.updateProfile(profile.id, { neverSync: [] });
  const sites = async () => (await a.run('save')) && (await client.listSites(profile.id)).map(({ site }) => site);
  await until(async () => (await sites()).includes('private.test'));
  const b = await startOrb();
  expect(await Promise.all(hosts.map((host) => b.visit(url(host), count)))).toEqual([1, 0, 1]);
});

test('S1 S3 the timer saves; a small change sends little, and neither no change nor a new token sends anything', async () => {
  const { startOrb, url } = await newWorld();
  const a = await startOrb({ AMP_PROFILE_SAVE_SECONDS: '0.2' });
  await a.visit(url('other.test'), fill, 100);
  await a.visit(url('big.test'), fill, 1000);
  await a.visit(url('big.test'), put, ['user', { name: 'Zoë 日本'.repeat(200), accessToken: 'one' }]);
  await expect.poll(async () => (await a.status()).saves.lastSave?.size).toBeGreaterThan(11e6);
  const { lastSave } = (await a.run('save')).saves;

  await a.visit(url('big.test'), put, ['user', { name: 'Zoë 日本'.repeat(200), accessToken: 'two' }]);
  expect((await a.run('save')).saves.lastSave).toEqual(lastSave);
  await a.visit(url('big.test'), fill, 1);
  const after = (await a.run('save')).saves.lastSave;
  expect(after).toMatchObject({ sentChunks: 1 });
  expect(after.sentBytes).toBeLessThan(lastSave.size / 20);
});

test('S3 of 1,000 origins only the one that changed is saved, and no sign-in waits for a save', async () => {
  const world = await newWorld();
  const { startOrb, url, values, profile } = world;
  const a = await startOrb();
  const units = unitsOf(world, a);
  await a.visit(url('site-0.test'), put, ['n', 1]);
  await a.run('stop');
  const { content } = await units.find('site-0.test');
  await units.commit(...Array.from({ length: 999 }, (_, n) => renamed(content, `site-${n + 1}.test`)));
  const before = new Set((await units.all()).map(({ version }) => version));

  const b = await startOrb();
  expect(await b.visit(url('site-999.test'), records)).toEqual({ n: 1 });
  await b.visit(url('site-500.test'), put, ['n', 2]);
  expect((await b.run('save')).saves).toMatchObject({ problems: [], lastSave: { sentChunks: 1 } });
  expect((await units.all()).filter(({ version }) => !before.has(version))).toMatchObject([
    { key: 'data site-500.test' },
  ]);

  // The worker reads this file, and stands still for as long as nothing comes out of it.
  const versionFile = join(b.home.chrome, 'Last Version');
  const version = readFileSync(versionFile);
  rmSync(versionFile);
  execFileSync('mkfifo', [versionFile]);
  await b.visit(url('site-500.test'), put, ['n', 3]);
  const saving = b.run('save');
  const pipe = await open(versionFile, 'w');
  await b.visit(url('live.test', '/', { set: 'sid=1; HttpOnly' }));
  await expect.poll(() => values('live.test', profile.id)).toEqual({ sid: '1' });
  await pipe.writeFile(version).finally(() => pipe.close());
  expect((await saving).saves.problems).toEqual([]);
});

test('S1 P3 D2 a switch saves, also one by the owner; with the server away Chrome restarts with what is unsaved', async () => {
  const { startOrb, url, profile, client } = await newWorld();
  const a = await startOrb();
  await a.visit(url('a.test'), put, ['first', 1]);
  await a.run('none');
  expect(await a.visit(url('a.test'), records)).toBeNull();
  await a.run('use', profile.name);

  a.line.cut();
  await a.visit(url('a.test'), put, ['second', 2]);
  expect(await a.cli('none')).toMatchObject({ status: 1, stderr: expect.stringContaining('--discard') });
  await a.restartChrome();
  a.line.mend();
  await client.updateThread(a.thread.id, { profile: null });
  await a.until({ profile: null, ready: true });
  await a.run('use', profile.name);
  expect(await a.visit(url('a.test'), records)).toEqual({ first: 1, second: 2 });
});

test('H1 X3 P8 what was cleared, forgotten, never synced or written read-only is not in the profile', async () => {
  const { startOrb, url, profile, client } = await newWorld();
  await client.updateProfile(profile.id, { neverSync: ['private.kept.test'] });
  const a = await startOrb();
  const hosts = ['kept.test', 'private.kept.test', 'cleared.test', 'forgotten.test'];
  for (const host of hosts) await a.visit(url(host), put, ['n', 1]);
  await a.run('save');

  a.line.cut();
  await a.visit(url('cleared.test', '/', { header: 'Clear-Site-Data: "storage"' }));
  await a.visit(url('forgotten.test'), put, ['n', 2]);
  await client.forgetSite(profile.id, 'forgotten.test');
  a.line.mend();
  await a.run('save');

  const reader = await startOrb({}, { readOnly: true });
  expect(await Promise.all(hosts.map((host) => reader.visit(url(host), records)))).toEqual([
    { n: 1 },
    null,
    null,
    null,
  ]);
  await reader.visit(url('kept.test'), put, ['n', 3]);
  await reader.run('stop');
  await restart(a);
  expect(await Promise.all(hosts.map((host) => a.visit(url(host), records)))).toEqual([{ n: 1 }, { n: 1 }, null, null]);
});
