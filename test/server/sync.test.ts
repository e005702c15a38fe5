import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { profileDigest } from '../../shared/model/fingerprint.ts';
import { keyOf } from '../../shared/model/item.ts';
import { MAX_ITEM_SIZE, MAX_MESSAGE_BYTES, PART_SIZE } from '../../shared/model/limits.ts';
import { SESSION_COOKIE } from '../../shared/model/never-sync.ts';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import { startServer } from '../support/server.ts';
import { cookie, entry, orbOn, WireOrb } from '../support/wire-orb.ts';

let server, client, profile, a, b;

beforeAll(async () => {
  server = await startServer({ AMP_PROFILE_NEVER_SYNC: 'intranet.test' });
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client } = await server.addUser());
  profile = await client.createProfile({ name: 'Work' });
  [a, b] = [await orbOn(client, 'Work'), await orbOn(client, 'Work')];
});

test('L1: a change reaches the other orb, a later orb, and its sender before the ack', async () => {
  const change = a.change([cookie('shop.test', 'theme', 'dark'), entry('www.shop.test', 'cart', '\ud800 \0')]);
  a.send({ type: 'change', profileId: profile.id, change });
  await a.until(() => a.inbox.length === 2);
  expect(a.inbox.map(({ type }) => type)).toEqual(['update', 'ack']);
  await b.next('update');
  for (const orb of [b, await orbOn(client, 'Work')]) {
    expect(orb.values('shop.test')).toEqual({ theme: 'dark', cart: '\ud800 \0' });
  }
});

test('an update arrives whole on either side of the size at which its frame needs a longer header', async () => {
  const padded = (length) => entry('shop.test', 'pad', 'é'.padEnd(length, 'x'));
  await a.write(padded(1));
  const bytes = Buffer.byteLength(JSON.stringify(await b.next('update')));
  for (const size of [65_535, 65_536]) {
    await a.write(padded(1 + size - bytes));
    expect(Buffer.byteLength(JSON.stringify(await b.next('update')))).toBe(size);
  }
});

test('M2 H4: of two concurrent sign-ins the first wins, and the log says who lost', async () => {
  const second = b.change([cookie('shop.test', 'sid', 'b', { httpOnly: true })], { action: 'login' });
  await a.signIn('shop.test', 'a');
  expect((await b.submit(second)).refused).toEqual([second.operations[0].key]);
  expect(b.values('shop.test')).toEqual({ sid: 'a' });
  expect(await client.activityLog('Work')).toMatchObject([
    { kind: 'lost-conflict', site: 'shop.test', threadId: b.id },
    { kind: 'signed-in', site: 'shop.test', threadId: a.id },
    { kind: 'used', threadId: b.id },
    { kind: 'used', threadId: a.id },
  ]);
});

test('D1: a retry is applied once, however busy a clone and other orbs were meanwhile', async () => {
  const first = a.change([cookie('shop.test', 'once', '1')]);
  const receipt = await a.submit(first);
  const clone = await WireOrb.connect(server.url, a.token);
  await clone.submit(clone.change([], { remove: [cookie('shop.test', 'once', '1')] }));
  for (let n = 0; n < 40; n++) await (n % 4 ? clone : b).write(cookie('shop.test', `n${n}`, 'x'));
  await server.restart();
  const again = await WireOrb.connect(server.url, a.token);
  expect(await again.submit(first)).toEqual(receipt);
  expect(again.values('shop.test').once).toBeUndefined();
});

test('M11: changes that are sent together reach every orb in one order', async () => {
  const burst = (orb, name) =>
    Array.from({ length: 400 }, (_, n) => orb.submit(orb.change([cookie(`site${n % 7}.test`, `${name}${n}`, 'x')])));
  await Promise.all([...burst(a, 'a'), ...burst(b, 'b')]);
  await Promise.all([a, b].map((orb) => orb.until(() => orb.inbox.length === 800)));
  expect(a.inbox).toEqual(b.inbox);
  expect((await orbOn(client, 'Work')).sites).toEqual(a.sites);
});

test('a reconnect moves only the sites that differ', async () => {
  for (const site of ['one.test', 'two.test']) await a.write(cookie(site, 'n', '1'));
  const known = new Map(a.versions);
  const orb = await WireOrb.connect(server.url, a.token, { subscribe: false });
  const ask = (have) => orb.send({ type: 'subscribe', profileId: profile.id, have });
  ask(profileDigest(known));
  await orb.next('synced');
  expect(orb.inbox).toEqual([]);

  await a.write(cookie('two.test', 'n', '2'));
  ask(profileDigest(known));
  await orb.next('outdated');
  ask([...known, ['lost.test', 'v1']]);
  expect((await orb.next('sites')).sites).toMatchObject([
    { site: 'two.test', version: a.versions.get('two.test') },
    { site: 'lost.test', version: '', epoch: 0, items: [] },
  ]);
});

test('a large profile arrives whole and in parts while it is being changed', async () => {
  const value = 'x'.repeat(PART_SIZE / 3);
  for (const site of ['one.test', 'two.test', 'three.test']) {
    for (let n = 0; n < 5; n++) await a.write(entry(site, `n${n}`, value));
  }
  const joining = orbOn(client, 'Work');
  for (let n = 0; n < 30; n++) await a.write(entry(n % 2 ? 'one.test' : 'three.test', 'count', `${n}`));
  const late = await joining;
  await late.until(() => late.values('one.test').count === '29');
  expect(late.sites).toEqual(a.sites);
  const parts = late.inbox.filter(({ type }) => type === 'sites');
  expect(Math.max(...parts.map((part) => JSON.stringify(part).length))).toBeLessThan(PART_SIZE * 1.1);
});

test('D4: an item past the limit is refused by name, and the rest goes on', async () => {
  const large = entry('shop.test', 'large', 'x'.repeat(MAX_ITEM_SIZE));
  expect((await a.write(large, entry('shop.test', 'small', '1'))).tooLarge).toEqual([keyOf(large)]);
  expect(a.values('shop.test')).toEqual({ small: '1' });
});

test('P8 X1: the server keeps nothing from a read-only orb, which still receives everything', async () => {
  const reader = await orbOn(client, 'Work', { readOnly: true });
  await reader.write(cookie('shop.test', 'mine', '1'));
  await a.write(cookie('shop.test', 'theirs', '1'));
  await reader.next('update');
  expect([reader.values('shop.test'), a.values('shop.test')]).toEqual([{ theirs: '1' }, { theirs: '1' }]);
});

test('X3: excluded hosts are never stored, and a host that is added later is purged', async () => {
  for (const host of ['ampcode.com', 'x.onamp.dev', 'wiki.intranet.test']) await a.write(cookie(host, 'sid', '1'));
  await a.write(cookie('shop.test', SESSION_COOKIE, '1'), cookie('shop.test', 'kept', '1'));
  await a.write(cookie('pay.shop.test', 'sid', '1'), entry('pay.shop.test', 'card', '1'));
  expect([...a.sites.keys()]).toEqual(['shop.test']);

  await client.updateProfile('Work', { neverSync: ['Pay.shop.test'] });
  await a.write(cookie('pay.shop.test', 'again', '1'));
  expect(a.assignment.neverSync).toEqual(['intranet.test', 'pay.shop.test']);
  for (const orb of [a, await orbOn(client, 'Work')]) expect(orb.values('shop.test')).toEqual({ kept: '1' });
});

test('X1: after a switch an orb reads no more, and hands in changes until it confirms clearing', async () => {
  await client.updateThread(a.id, { profile: null });
  expect((await a.next('assignment')).assignment).toMatchObject({ profile: null, handIn: [profile.id] });
  a.send({ type: 'subscribe', profileId: profile.id, have: [] });
  await a.submit(a.change([cookie('shop.test', 'last', '1')]), profile.id);
  await b.next('update');
  expect(a.inbox).toEqual([]);

  a.report(null);
  expect((await a.next('assignment')).assignment.handIn).toEqual([]);
  a.send({ type: 'change', profileId: profile.id, change: a.change([cookie('shop.test', 'late', '1')]) });
  a.send('not a message, so that the one before has been dealt with when the socket closes');
  await a.closed;
  expect((await orbOn(client, 'Work')).values('shop.test')).toEqual({ last: '1' });
});

test('X1: an orb can neither read nor write a profile that was never its own', async () => {
  const other = await client.createProfile({ name: 'Other' });
  await (await orbOn(client, 'Other')).signIn('bank.test');
  a.send({ type: 'subscribe', profileId: other.id, have: [] });
  a.send({ type: 'change', profileId: other.id, change: a.change([cookie('shop.test', 'n', '1')]) });
  await a.closed;
  expect(a.inbox).toMatchObject([{ type: 'error', code: 'forbidden' }]);
  expect(await client.listSites('Other')).toMatchObject([{ site: 'bank.test' }]);
});

test('H1: the owner sees signed-in sites, and signs out of one or forgets it in every orb', async () => {
  await a.signIn('shop.test');
  await a.write(cookie('shop.test', 'theme', 'dark'));
  await a.write(cookie('visited.test', 'sid', 'visitor', { httpOnly: true }));
  await a.write(cookie('expired.test', 'access_token', 'old', { expires: 1 }));
  expect((await client.getProfile('Work')).signedInSites).toEqual(['shop.test']);

  await client.signOutSite('Work', 'https://shop.test/account');
  await b.until(() => b.sites.get('shop.test')?.epoch === 1);
  expect(b.values('shop.test')).toEqual({ theme: 'dark' });
  await client.forgetSite('Work', 'shop.test');
  await b.until(() => b.sites.get('shop.test').items.size === 0);
  expect((await client.listSites('Work')).map(({ site }) => site)).toEqual(['visited.test']);
  expect((await client.activityLog('Work')).slice(0, 2)).toMatchObject([{ kind: 'forgot' }, { kind: 'signed-out' }]);
  await expect(client.signOutSite('Work', 'typo.test')).rejects.toMatchObject({ code: 'not_found' });
});

test('an orb hears of a rename, and X4: of a deletion, with nothing to hand in', async () => {
  await client.updateProfile('Work', { name: 'Office' });
  expect((await a.next('assignment')).assignment).toMatchObject({ generation: 1, profile: { name: 'Office' } });
  await client.deleteProfile('Office');
  expect((await a.next('assignment')).assignment).toMatchObject({ generation: 2, profile: null, handIn: [] });
});

test('X4: only a token that is known to be revoked is called revoked', async () => {
  await client.deleteThread(a.id, { discard: true });
  expect(await a.next('error')).toMatchObject({ code: 'token_revoked' });
  expect(await new WireOrb(server.url, a.token).next('error')).toMatchObject({ code: 'token_revoked' });
  expect(await new WireOrb(server.url, 'apo_unknown').next('error')).toMatchObject({ code: 'unauthorized' });
});

const hello = JSON.stringify({ type: 'hello', protocol: PROTOCOL_VERSION });
const tampered = (fields) => () => [
  hello,
  JSON.stringify({ type: 'change', profileId: profile.id, change: a.change([cookie('shop.test', 'n', '1')], fields) }),
];

test.each([
  ['not JSON', () => [hello, '{'], 'bad_request'],
  ['of no known type', () => [hello, '{"type":"drop"}'], 'bad_request'],
  ['before hello', () => ['{"type":"state","generation":1,"holds":null,"ready":true}'], 'bad_request'],
  ['a second hello', () => [hello, hello], 'bad_request'],
  ['of another protocol', () => ['{"type":"hello","protocol":0}'], 'protocol_mismatch'],
  ["under another site's name", tampered({ site: 'bank.test' }), 'bad_request'],
  [
    'under a false key',
    tampered({ operations: [{ key: 'c', old: null, item: cookie('shop.test', 'n', '1') }] }),
    'bad_request',
  ],
])('D5: a message that is %s closes only its socket, with a reason', async (_name, messages, code) => {
  const bad = await new WireOrb(server.url, a.token).opened();
  for (const text of messages()) bad.socket.send(text);
  await bad.closed;
  expect(bad.inbox.at(-1)).toMatchObject({ type: 'error', code });
  await a.write(cookie('fine.test', 'n', '1'));
  expect(await client.listSites('Work')).toMatchObject([{ site: 'fine.test' }]);
});

test('D5: an oversized message closes only its socket', async () => {
  b.socket.send(Buffer.alloc(MAX_MESSAGE_BYTES + 1), { mask: true });
  expect(await b.closed).toBe(1009);
  await a.write(cookie('fine.test', 'n', '1'));
});

test('D5: an orb that stops reading is dropped, and the others go on', async () => {
  b.socket.pause();
  for (let n = 0; (await client.getThread(b.id)).online; n++) {
    await a.write(entry('shop.test', 'blob', `${n}`.padEnd(2 ** 20, 'x')));
    a.inbox.length = 0;
  }
  await a.write(cookie('fine.test', 'n', '1'));
});
