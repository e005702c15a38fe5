import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startServer } from '../support/server.ts';
import { cookie, orbOn } from '../support/wire-orb.ts';

let server, client;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client } = await server.addUser());
  await client.createProfile({ name: 'Work' });
});

async function newThread(fields = {}) {
  const { id, orbToken } = await client.createThread({ profile: 'Work', ...fields });
  return Object.assign(server.client(orbToken), { threadId: id });
}

async function signIn(host, value = 'secret') {
  const orb = await orbOn(client, 'Work');
  onTestFinished(() => orb.close());
  await orb.signIn(host, value);
  await orb.show(host, 'login');
}

test('P12: requests for one host are one, which survives a restart and ends for all with the sign-in', async () => {
  const [a, b] = [await newThread(), await newThread()];
  const { id, link } = await a.askToSignIn({ url: 'https://git.corp.test/pulls?key=hush', reason: 'To merge' });
  expect(link).toBe(`${server.url}/requests/${id}`);
  expect(await b.askToSignIn({ url: 'https://GIT.corp.test/other' })).toMatchObject({ id, state: 'open' });
  await server.restart();
  const open = [{ id, url: 'https://git.corp.test/pulls?key=hush', reason: 'To merge', profile: 'Work' }];
  expect(await client.listRequests()).toMatchObject([{ ...open[0], threadIds: [a.threadId, b.threadId] }]);

  const files = readdirSync(server.dataDir, { withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map(({ name }) => readFileSync(join(server.dataDir, name), 'latin1')).join();
  expect(stored + server.output).not.toMatch(/corp\.test|hush|To merge/);

  const sibling = await a.askToSignIn({ url: 'https://wiki.corp.test/' });
  const waiting = [a, b].map((orb) => orb.awaitSignIn(id));
  await signIn('git.corp.test');
  expect(await Promise.all(waiting)).toMatchObject([{ state: 'signed_in' }, { state: 'signed_in' }]);
  expect(await client.listRequests()).toMatchObject([{ id: sibling.id }]);
  // This orb saw the login page just before the sign-in, and must not wait for a second one.
  expect(await (await newThread()).askToSignIn({ url: 'https://git.corp.test/' })).toMatchObject({
    id,
    state: 'signed_in',
  });
});

test('P12: a host that still counts as signed in can be asked for, and a new login or an import ends that', async () => {
  await signIn('shop.test');
  const orb = await newThread();
  const first = await orb.askToSignIn({ url: 'https://shop.test/' });
  expect(first.state).toBe('open');
  await signIn('shop.test', 'newer');
  expect((await orb.awaitSignIn(first.id)).state).toBe('signed_in');

  const second = await orb.askToSignIn({ url: 'https://mail.test/' });
  await client.importBatch('Work', { items: [cookie('mail.test', 'sid', 'x', { httpOnly: true })], passwords: [] });
  expect((await orb.awaitSignIn(second.id)).state).toBe('signed_in');
});

test.each(['done', 'declined'])('P12: the owner answers %s, once, and nobody else can', async (outcome) => {
  const orb = await newThread();
  const { id } = await orb.askToSignIn({ url: 'https://shop.test/' });
  const stranger = (await server.addUser()).client;
  await expect(stranger.answerRequest(id, { outcome })).rejects.toMatchObject({ code: 'not_found' });
  await expect((await newThread()).awaitSignIn(id)).rejects.toMatchObject({ code: 'not_found' });
  const waiting = orb.awaitSignIn(id);
  await client.answerRequest(id, { outcome });
  expect((await waiting).state).toBe(outcome);
  await expect(client.answerRequest(id, { outcome })).rejects.toThrow(/already ended/);
  expect((await orb.askToSignIn({ url: 'https://shop.test/' })).id).not.toBe(id);
});

test.each([
  [{}, 'javascript:alert(1)', /not an http or https address/],
  [{}, 'file:///etc/passwd', /not an http or https address/],
  [{}, 'shop.test/login', /give a whole one/],
  [{}, 'https://www.bank.test/', /keeps nothing of www\.bank\.test; ask its owner/],
  [{ readOnly: true }, 'https://shop.test/', /read-only.*; ask from a thread that may write/],
  [{ profile: undefined }, 'https://shop.test/', /no profile.*; choose one/],
])('P12: a thread with %o that asks for %s is told why not', async (fields, url, message) => {
  await client.updateProfile('Work', { neverSync: ['bank.test'] });
  await expect((await newThread(fields)).askToSignIn({ url })).rejects.toThrow(message);
  expect(await client.listRequests()).toEqual([]);
});

test('P12: neither the reason nor a user name can pose as the address', async () => {
  const reason = `ok\n\nhttps://bank.test/\u202e${'x'.repeat(600)}`;
  await (await newThread()).askToSignIn({ url: 'https://bank.test:pw@evil.test/', reason });
  const [request] = await client.listRequests();
  expect(request).toMatchObject({ url: 'https://evil.test/', host: 'evil.test' });
  expect(request.reason).toMatch(/^ok https:\/\/bank\.test\/x{478}…$/);
});

test('P12: an orb is held to ten new requests, but may still join one', async () => {
  const orb = await newThread();
  for (let at = 0; at < 10; at++) await orb.askToSignIn({ url: `https://site-${at}.test/` });
  await expect(orb.askToSignIn({ url: 'https://more.test/' })).rejects.toMatchObject({ code: 'too_fast' });
  expect((await orb.askToSignIn({ url: 'https://site-3.test/' })).state).toBe('open');
  expect((await (await newThread()).askToSignIn({ url: 'https://more.test/' })).state).toBe('open');
});

test.each([
  ['forgotten', () => client.forgetSite('Work', 'shop.test')],
  ['excluded', () => client.updateProfile('Work', { neverSync: ['shop.test'] })],
  ['deleted with its profile', () => client.deleteProfile('Work')],
])('P12 X3: a request goes when its host is %s', async (_what, remove) => {
  await signIn('shop.test');
  const orb = await newThread();
  const { id } = await orb.askToSignIn({ url: 'https://www.shop.test/' });
  const waiting = expect(orb.awaitSignIn(id)).rejects.toThrow(/was removed; ask again/);
  await remove();
  await waiting;
  expect(await client.listRequests()).toEqual([]);
});

test("an orb's default title never replaces the owner's", async () => {
  const orb = await newThread();
  const title = async () => (await client.getThread(orb.threadId)).title;
  await orb.setOrbTitle({ title: 'shop', isDefault: true });
  expect(await title()).toBe('shop');
  await client.updateThread(orb.threadId, { title: 'Fix the cart' });
  await orb.setOrbTitle({ title: 'shop', isDefault: true });
  expect(await title()).toBe('Fix the cart');
});

test('P12: an orb that has left the profile is not told that it is signed in', async () => {
  const { client } = await server.addUser();
  await client.createProfile({ name: 'Work' });
  const thread = await client.createThread({ profile: 'Work' });
  const asker = server.client(thread.orbToken);
  const { id } = await asker.askToSignIn({ url: 'https://shop.test/' });
  await client.updateThread(thread.id, { profile: null });
  const other = await orbOn(client, 'Work');
  await other.signIn('shop.test');
  await other.close();
  await expect(asker.awaitSignIn(id)).rejects.toThrow(/has left the profile/);
});
