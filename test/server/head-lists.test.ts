import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { sizeOfLists } from '../../server/sync/head-lists.ts';
import { NO_STATE } from '../../server/sync/interfaces.ts';
import { SyncRooms } from '../../server/sync/rooms.ts';
import { batchSitesBySize, sitesMessages } from '../../server/sync/snapshots.ts';
import { keyOf } from '../../shared/model/item.ts';
import { PART_SIZE } from '../../shared/model/limits.ts';
import { MAX_ROUTE_TEXT } from '../../shared/model/renewal-routes.ts';
import { startServer } from '../support/server.ts';
import { cookie, orbOn } from '../support/wire-orb.ts';

let server, client, orb;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client } = await server.addUser());
  await client.createProfile({ name: 'Work', allowAgent: true });
  orb = await orbOn(client, 'Work');
});

const session = (host, value = '1') => cookie(host, 'sid', value, { httpOnly: true });
const route = (address, key = '') => ({ address, key, singleUse: true });
const longRoutes = Array.from({ length: 32 }, (_, at) => route(`POST a.test/${at}`.padEnd(MAX_ROUTE_TEXT, 'a')));
const renew = (item, learned) => orb.submit(orb.change([item], { action: 'renewal', learned }));
const freshSite = async (site) => (await orbOn(client, 'Work')).sites.get(site);

test("D5: a route is kept only if it comes with a write and is about the site's own credential", async () => {
  const next = session('a.test', '2');
  await orb.signIn('a.test');
  for (const site of ['a.test', 'nowhere.test'])
    await orb.submit({ ...orb.change([next], { learned: longRoutes }), site, operations: [] });
  const real = [route('POST a.test/renew', keyOf(next)), route('POST a.test/token')];
  await renew(next, [...real, route('POST a.test/renew', 'no such key')]);
  const { sites } = await orbOn(client, 'Work');
  expect([[...sites.keys()], sites.get('a.test').routes]).toEqual([['a.test'], real]);
});

test("D5: a site's oldest routes make room by size", async () => {
  await renew(session('a.test'), longRoutes);
  expect((await freshSite('a.test')).routes).toEqual(longRoutes.slice(-7));
});

test("D5: once a profile's notes are large, each site adds only a little, and still renews and signs out", async () => {
  const filled = Array.from({ length: 130 }, (_, at) => ({ ...NO_STATE, site: `s${at}.test`, routes: longRoutes }));
  const store = { head: async () => ({ seq: 0, neverSync: [], sites: filled }), receipts: async () => [] };
  const deps = { now: () => 1000, newId: () => 'id', afterPendingInput: async () => {} };
  const rooms = new SyncRooms({ ...deps, store: { ...store, commit: async () => true } });
  const room = rooms.of('prf');
  void room.keepOpen(() => new Promise(() => {}));
  const hosts = Array.from({ length: 30 }, (_, at) => `${'h'.repeat(60)}.h${at}.a.test`);
  const short = route('POST a.test/token');
  const items = hosts.map((host) => session(host));
  await rooms.applyOwnerChange('prf', 'a.test', () =>
    orb.change(items, { action: 'login', learned: [longRoutes[0], short] }),
  );
  await rooms.applyOwnerChange('prf', 'a.test', (state) => {
    orb.sites.set('a.test', state);
    return orb.change([], { remove: items.slice(15), kind: 'sign-out', action: 'logout' });
  });
  const lease = (id, subject) =>
    new Promise((done, failed) => {
      const request = { id, subject, token: subject };
      room.lease({ pending: { site: 'a.test', threadId: id, request }, done, failed });
    });
  for (let at = 0; at < 64; at++) await lease(`lease ${at}`, `subject ${at}`);

  const head = room.cache.heads.get('a.test');
  expect(sizeOfLists(head)).toBeLessThan(2048);
  expect([head.routes, head.signOuts[0], head.signedInUntil > 1000]).toEqual([[short], ['*', 1], true]);
  expect(await lease('rival', 'subject 63')).toEqual({ granted: false });
});

test('D5: sites are read and sent in parts that count their notes', () => {
  const heads = Array.from({ length: 200 }, (_, at) => ({ ...NO_STATE, site: `s${at}.test`, routes: longRoutes }));
  const stored = heads.map((head) => ({ head, items: [] }));
  const messages = [...sitesMessages('prf', stored)];
  expect(Math.max(...messages.map(({ length }) => length))).toBeLessThan(PART_SIZE);
  expect(messages.flatMap((text) => JSON.parse(text).sites)).toHaveLength(200);
  expect([...batchSitesBySize(heads)].length).toBeGreaterThan(5);
});

test('X3: an excluded host leaves routes and sign-outs, also where the profile holds no item of it', async () => {
  const next = session('app.test', '2');
  const own = route('POST app.test/renew', keyOf(next));
  const provider = route('POST id.provider.test/oauth/token', keyOf(next));
  await renew(next, [own, provider]);
  for (const item of [session('hr.corp.test'), session('git.corp.test')]) {
    await orb.submit(orb.change([item], { action: 'login' }));
    await orb.submit(orb.change([], { remove: [item], kind: 'sign-out', action: 'logout' }));
  }
  await client.updateProfile('Work', { neverSync: ['provider.test', 'hr.corp.test'] });
  expect((await freshSite('app.test')).routes).toEqual([own]);
  expect((await freshSite('corp.test')).signOuts).toEqual([
    ['*', 1],
    ['git.corp.test', 2],
  ]);
  await renew(session('app.test', '3'), [provider]);
  expect((await freshSite('app.test')).routes).toEqual([own]);
});
