import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { unitKey } from '../../shared/merge/units.ts';
import { MAX_SAVED_SITE_BYTES } from '../../shared/protocol/saves.ts';
import { getChunk } from '../support/saved.ts';
import { startServer } from '../support/server.ts';
import { password, siteData } from '../support/units.ts';

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());

const idOf = (bytes) => createHash('sha256').update(bytes).digest('hex');

async function world() {
  const { client } = await server.addUser();
  const profile = await client.createProfile({ name: 'Work' });
  const orbOn = async (profileId = profile.id, fields = {}) => {
    const thread = await client.createThread({ profile: profileId, ...fields });
    const api = new SaveApi({ server: { url: server.url, token: thread.orbToken }, profileId });
    const commit = async (content, base = '') => {
      const changes = [{ key: unitKey(content), content, version: randomUUID(), bases: [base] }];
      return (await api.commit({ changes, lost: [] })).outcomes[0];
    };
    const saveSite = async (site, base = '', bytes = randomBytes(10)) => {
      await api.putChunk(idOf(bytes), bytes);
      return { ...(await commit(siteData(site, { chunk: idOf(bytes) }), base)), id: idOf(bytes), bytes };
    };
    const contents = async () => (await api.units()).units.flatMap(({ content }) => content ?? []);
    return { api, thread, commit, saveSite, contents };
  };
  const folder = join(server.dataDir, 'chunks', profile.id);
  const chunkFiles = () => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
  return { client, profile, orbOn, chunkFiles, orb: await orbOn() };
}

test('D1 X2 an acknowledged save survives kill -9, and the data folder shows nothing of it', async () => {
  const { orb } = await world();
  const { id, bytes } = await orb.saveSite('hidden-site.test', '', Buffer.from('hidden-bytes'));
  await orb.commit(password('hidden-password'));
  await server.restart();
  expect(await orb.contents()).toHaveLength(2);
  expect(await getChunk(orb.api, id)).toEqual(bytes);
  for (const file of readdirSync(server.dataDir, { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  )) {
    expect(file.name + readFileSync(join(file.parentPath, file.name), 'latin1')).not.toMatch(
      new RegExp(`hidden-|${id}`),
    );
  }
});

test("X1 an orb reaches only its own profile's saves, hands in after a switch, and cannot write when read-only", async () => {
  const { client, orb, orbOn, profile } = await world();
  const { id } = await orb.saveSite('a.test');
  const reader = await orbOn(profile.id, { readOnly: true });
  expect(await reader.contents()).toHaveLength(1);
  await expect(reader.saveSite('b.test')).rejects.toMatchObject({ code: 'forbidden' });
  await expect(reader.commit(password('1'))).rejects.toMatchObject({ code: 'forbidden' });

  const stranger = new SaveApi({
    server: { url: server.url, token: (await world()).orb.thread.orbToken },
    profileId: profile.id,
  });
  await expect(getChunk(stranger, id)).rejects.toMatchObject({ code: 'not_found' });

  await client.updateThread(orb.thread.id, { profile: null });
  await expect(orb.api.units()).rejects.toMatchObject({ code: 'not_found' });
  await expect(getChunk(orb.api, id)).rejects.toMatchObject({ code: 'not_found' });
  expect((await orb.saveSite('b.test')).verdict).toBe('accepted');
});

test('P8 a thread with renew saves nothing, not even after a switch', async () => {
  const { client, orbOn, profile } = await world();
  const orb = await orbOn(profile.id, { renew: true });
  await expect(orb.commit(password('1'))).rejects.toMatchObject({ code: 'forbidden' });
  await client.updateThread(orb.thread.id, { profile: null, readOnly: false });
  await expect(orb.commit(password('1'))).rejects.toMatchObject({ code: 'forbidden' });
});

test('S4 H4 of saves that race, one wins and the others are in the log', async () => {
  const { client, orbOn } = await world();
  const orbs = await Promise.all([orbOn(), orbOn(), orbOn()]);
  const outcomes = await Promise.all(orbs.map((orb) => orb.saveSite('a.test')));
  expect(outcomes.map(({ verdict }) => verdict).sort()).toEqual(['accepted', 'lost', 'lost']);
  expect(
    (await client.activityLog('Work')).filter(({ kind, site }) => kind === 'lost-conflict' && site === 'a.test'),
  ).toHaveLength(2);
});

test('D4 a site past the limit is refused before its upload', async () => {
  const { orb } = await world();
  const intent = (size) => ({ key: `data ${size}.test`, bases: [''], size });
  expect(await orb.api.check([intent(MAX_SAVED_SITE_BYTES + 1), intent(MAX_SAVED_SITE_BYTES)])).toEqual([
    'too_large',
    'accepted',
  ]);
});

test('S7 a cut or altered upload stores nothing, and a save that needs it is not committed', async () => {
  const { orb, profile, chunkFiles } = await world();
  const bytes = randomBytes(100_000);
  const headers = {
    authorization: `Bearer ${orb.thread.orbToken}`,
    'content-type': 'application/octet-stream',
    'content-length': bytes.length,
  };
  const cut = request(`${server.url}/v1/saves/${profile.id}/chunks/${idOf(bytes)}`, { method: 'PUT', headers });
  cut.write(bytes.subarray(0, 50_000), () => cut.destroy());
  await once(cut, 'error');
  await expect(orb.api.putChunk(idOf(bytes), bytes.subarray(1))).rejects.toMatchObject({ code: 'bad_request' });
  const large = randomBytes(3e6);
  await expect(orb.api.putChunk(idOf(large), large)).rejects.toMatchObject({ code: 'too_large' });
  expect((await orb.commit(siteData('a.test', { chunk: idOf(bytes) }))).verdict).toBe('incomplete');
  expect(chunkFiles()).toEqual([]);
});

test.each([
  ['damaged', (file) => writeFileSync(file, readFileSync(file).fill(0, 14, 18))],
  ['missing', rmSync],
  ['unreadable', (file) => rmSync(file) ?? symlinkSync(file, file)],
])('a chunk that is %s is never served or built on, and can be sent again', async (_, spoil) => {
  const { orb, chunkFiles } = await world();
  const { id, bytes } = await orb.saveSite('a.test');
  spoil(chunkFiles()[0]);
  expect(await getChunk(orb.api, id)).toHaveLength(0);
  expect((await orb.commit(siteData('b.test', { chunk: id }))).verdict).toBe('incomplete');
  expect(await orb.api.hasChunk(id)).toBe(false);
  await orb.api.putChunk(id, bytes);
  expect(await getChunk(orb.api, id)).toEqual(bytes);
});

test('chunks that nothing uses are collected once their time is up, and the others stay', async () => {
  const { orb, profile, chunkFiles } = await world();
  const first = await orb.saveSite('a.test');
  const second = await orb.saveSite('a.test', first.version);
  await orb.api.putChunk(idOf('never used'), Buffer.from('never used'));
  writeFileSync(join(chunkFiles()[0], '..', '1-left-by-a-crash'), '');
  expect(await getChunk(orb.api, first.id)).toEqual(first.bytes);

  await server.kill();
  const db = new Database(join(server.dataDir, 'data.db'));
  db.prepare('update chunks set keepUntil = 1 where profileId = ?').run(profile.id);
  db.close();
  await server.start();
  await expect.poll(() => chunkFiles().length).toBe(1);
  expect(await getChunk(orb.api, second.id)).toEqual(second.bytes);
});

test('S6 a site that an orb has cleared can still be downloaded by one that had begun', async () => {
  const { orb } = await world();
  const { version, id, bytes } = await orb.saveSite('a.test');
  const changes = [{ key: 'data a.test', content: null, version: randomUUID(), bases: [version] }];
  await orb.api.commit({ changes, lost: [] });
  expect([await orb.contents(), await getChunk(orb.api, id)]).toEqual([[], bytes]);
});

test('H2 an imported password keeps the note and the form that its file lacks', async () => {
  const { client, orb } = await world();
  const form = { action: 'https://a.test/go', usernameField: 'user', passwordField: 'pass' };
  await orb.commit({ ...password('1'), note: 'recovery codes', form });
  await client.importBatch('Work', { items: [], passwords: [password('2')] });
  expect(await orb.contents()).toMatchObject([{ password: '2', note: 'recovery codes', form }]);
});

test("H1 forget removes a site's saved data and passwords, and no later save from before it brings them back", async () => {
  const { client, orb, chunkFiles } = await world();
  const data = await orb.saveSite('a.test');
  const login = await orb.commit(password('1'));
  expect(await client.listSites('Work')).toMatchObject([{ site: 'a.test', signedIn: false }]);
  await client.forgetSite('Work', 'a.test');
  await client.forgetSite('Work', 'never-saved.test');
  expect(chunkFiles()).toEqual([]);
  expect((await orb.saveSite('a.test', data.version)).verdict).toBe('lost');
  expect((await orb.commit(password('2'), login.version)).verdict).toBe('lost');
  expect((await orb.saveSite('never-saved.test')).verdict).toBe('lost');
  expect(await orb.contents()).toEqual([]);
});

test('X3 a host that the owner excludes is removed from the saves, and refused from then on', async () => {
  const { client, orb, chunkFiles } = await world();
  await orb.saveSite('a.test');
  await orb.saveSite('b.test');
  await orb.commit(password('1'));
  await client.updateProfile('Work', { neverSync: ['a.test'] });
  expect((await orb.api.units()).units.filter(({ content }) => content)).toMatchObject([{ key: 'data b.test' }]);
  expect(chunkFiles()).toHaveLength(1);
  expect((await orb.commit(password('1'))).verdict).toBe('invalid');
});

test('H3 X4 a fork has the saves, and keeps them when the original is erased with all its chunks', async () => {
  const { client, orb, orbOn, chunkFiles } = await world();
  const { id, bytes } = await orb.saveSite('a.test');
  const copy = await orbOn((await client.forkProfile('Work', { name: 'Copy' })).id);
  await client.deleteProfile('Work');
  expect(chunkFiles()).toEqual([]);
  expect(await copy.contents()).toMatchObject([{ site: 'a.test' }]);
  expect(await getChunk(copy.api, id)).toEqual(bytes);
});
