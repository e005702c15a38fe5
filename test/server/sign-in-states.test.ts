import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { NamedHost } from '../../shared/model/named-host.ts';
import { startServer } from '../support/server.ts';
import { cookie, orbOn } from '../support/wire-orb.ts';

let server;
let client;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client } = await server.addUser());
  await client.createProfile({ name: 'Work' });
});

const importItems = (...items) => client.importBatch('Work', { items, passwords: [] });
const states = async () =>
  Object.fromEntries(
    (await client.listSites('Work')).flatMap(({ hosts }) => hosts.map(({ host, state }) => [host, state])),
  );
const passes = async (host) => new NamedHost(host).isSignedIn(await client.getProfile('Work'));

async function connect(fields = {}) {
  const orb = await orbOn(client, 'Work', fields);
  onTestFinished(() => orb.close());
  return orb;
}

test('H6: imported cookies are unknown whatever their names, until a page of any host that gets them decides', async () => {
  const shared = [cookie('.face.test', 'c_user', '100004'), cookie('.face.test', 'xs', '12%3Aab9fK3x0Qz%3A2')];
  await importItems(...shared, cookie('plain.test', 'theme', 'dark'));
  expect(await states()).toEqual({ 'face.test': 'unknown', 'plain.test': 'signed_out' });
  expect([await passes('www.face.test'), await passes('plain.test')]).toEqual([true, false]);
  const orb = await connect();
  await orb.show('www.face.test', 'page');
  expect(await states()).toMatchObject({ 'face.test': 'signed_in' });
  await orb.show('face.test', 'login-page');
  expect([(await states())['face.test'], await passes('face.test')]).toEqual(['expired', false]);
  expect(orb.values('face.test')).toHaveProperty('xs');
});

test('H6: importing the export of a signed-out site signs nothing in', async () => {
  const orb = await connect();
  await orb.write(cookie('shop.test', 'sessionid', 'visitor', { httpOnly: true }));
  await importItems(...(await client.exportItems('Work')));
  expect([await states(), await passes('shop.test')]).toEqual([{ 'shop.test': 'signed_out' }, false]);
});

test('H6 H4: an imported password is shown with its host, and logged', async () => {
  const password = {
    kind: 'password',
    realm: 'https://id.shop.test/',
    url: 'https://id.shop.test/',
    username: 'ada',
    password: 'x',
    note: '',
    scheme: 0,
  };
  await client.importBatch('Work', { items: [], passwords: [password] });
  expect(await client.listSites('Work')).toMatchObject([
    { site: 'shop.test', state: 'signed_out', passwords: 1, hosts: [{ host: 'id.shop.test', passwords: 1 }] },
  ]);
  expect(await client.activityLog('Work')).toMatchObject([{ kind: 'imported', site: 'shop.test' }]);
});

test('H6 P8: evidence about an older login, or from a read-only orb, changes nothing', async () => {
  const [orb, reader] = [await connect(), await connect({ readOnly: true })];
  await orb.signIn('shop.test');
  await orb.show('shop.test', 'login-page', { loginIds: ['older'] });
  await reader.show('shop.test', 'login-page');
  expect(await states()).toEqual({ 'shop.test': 'signed_in' });
  await orb.show('shop.test', 'login-page');
  expect(await states()).toEqual({ 'shop.test': 'expired' });
  await orb.signIn('shop.test', 'new');
  expect(await states()).toEqual({ 'shop.test': 'signed_in' });
});

test('H6: a sibling with a login of its own does not expire the host whose domain cookie it receives', async () => {
  const orb = await connect();
  await orb.submit(orb.change([cookie('.corp.test', 'sid', '1', { httpOnly: true })], { action: 'login' }));
  await orb.show('git.corp.test', 'login');
  await orb.show('nb.corp.test', 'login-page', { form: { host: 'nb.corp.test', page: 'p' } });
  expect(await states()).toEqual({ 'git.corp.test': 'signed_in', 'nb.corp.test': 'signed_out' });
  expect([await passes('git.corp.test'), await passes('nb.corp.test')]).toEqual([true, false]);
});

test('H6 X3 H5: forget and an exclusion leave no state of a host', async () => {
  const orb = await connect();
  for (const name of ['a', 'b', 'c']) await orb.show(`${name}.corp.test`, 'tab-login');
  await client.forgetSite('Work', 'a.corp.test');
  await client.updateProfile('Work', { neverSync: ['b.corp.test'] });
  expect(await states()).toEqual({ 'c.corp.test': 'tab_only' });
});
