import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { Client } from '../../shared/client/index.ts';
import { freePort, startServer } from '../support/server.ts';
import { cookie, orbOn, Peer, WireOrb } from '../support/wire-orb.ts';

let server, user, client;

beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  user = await server.addUser();
  ({ client } = user);
  await client.createProfile({ name: 'Work', allowAgent: true });
  await client.createProfile({ name: 'Bank' });
  await client.createProfile({ name: 'Demo', allowAgent: true, allowMultiplayer: true });
});

const refused = (call, code) => expect(call).rejects.toMatchObject({ code });
const namesFor = async (caller) => (await caller.listProfiles()).map(({ name }) => name);
const enrolled = async (terms) => server.client((await client.createToken(terms)).token);

/** Unlike fetch, this can name any host. */
function raw(method, path, headers, body?) {
  return new Promise((done) => {
    request(server.url + path, { method, headers }, async (response) => {
      done({
        status: response.statusCode,
        headers: response.headers,
        body: await json(response).catch(() => undefined),
      });
    }).end(body);
  });
}

test('P1: names keep their case, are unique and found without regard to it, and belong to one user', async () => {
  const work = await client.getProfile('wORK');
  expect(work).toMatchObject({ name: 'Work', allowAgent: true, allowMultiplayer: false });
  expect(await client.getProfile(work.id)).toEqual(work);
  await refused(client.createProfile({ name: 'WORK' }), 'name_taken');
  await refused(client.updateProfile('Bank', { name: 'work' }), 'name_taken');
  expect((await client.updateProfile('Work', { name: 'WORK' })).name).toBe('WORK');
  for (const name of ['ab', 'x'.repeat(33), 'my work', 'Büro', 'a_b']) {
    await expect(client.createProfile({ name })).rejects.toThrow('3 to 32 ASCII letters');
  }
  const other = (await server.addUser()).client;
  const made = await Promise.allSettled([1, 2, 3].map(() => other.createProfile({ name: 'Work' })));
  expect(made.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
});

test('P5 P8: an orb selects only what it is allowed, keeps what it has, and lifts only its own read-only', async () => {
  const thread = await client.createThread({ profile: 'Bank' });
  const orb = server.client(thread.orbToken);
  expect(await orb.chooseProfile({ profile: 'bank' })).toMatchObject({ generation: 1 });
  expect(await orb.chooseProfile({ profile: 'Work', readOnly: true })).toMatchObject({ generation: 2, readOnly: true });
  expect(await namesFor(orb)).toEqual(['Demo', 'Work']);
  await refused(orb.chooseProfile({ profile: 'Bank' }), 'forbidden');
  expect((await orb.chooseProfile({ profile: 'Work', readOnly: false })).readOnly).toBe(false);
  await client.updateThread(thread.id, { readOnly: true });
  expect((await orb.chooseProfile({ profile: 'Demo', readOnly: false })).readOnly).toBe(true);
  expect((await orb.chooseProfile({ profile: null })).profile).toBeNull();
});

test('a thread shows whether its orb is online, ready and clearing', async () => {
  const orb = await orbOn(client, 'Work', { externalId: 'T-1' });
  const shown = () => client.getThread(orb.id);
  await expect.poll(shown).toMatchObject({ profile: 'Work', online: true, ready: false, appliedProfile: null });
  orb.report();
  await expect.poll(shown).toMatchObject({ ready: true, appliedProfile: 'Work', clearing: false });
  expect(await client.updateThread(orb.id, { profile: 'Demo' })).toMatchObject({ ready: false, clearing: true });
  await orb.close();
  await expect
    .poll(() => client.listThreads({ externalId: 'T-1' }))
    .toMatchObject([{ online: false, appliedProfile: 'Work' }]);
});

test('P9: archiving clears the orb and suspends its token; unarchiving brings both back', async () => {
  const orb = await orbOn(client, 'Work');
  const profileId = orb.assignment.profile.id;
  await client.updateThread(orb.id, { archived: true });
  await orb.until(() => !orb.assignment.profile);
  await orb.submit(orb.change([cookie('shop.test', 'last', '1')]), profileId);
  await refused(server.client(orb.token).listProfiles(), 'unauthorized');
  await refused(server.client(orb.token).chooseProfile({ profile: 'Demo' }), 'unauthorized');
  await client.updateThread(orb.id, { archived: false });
  await orb.until(() => orb.assignment.profile);
  await orb.subscribe();
  expect(orb.values('shop.test')).toEqual({ last: '1' });
});

test('G1 G2 G3: the guard opens only when the orb has confirmed, and closes a shared thread again', async () => {
  const orb = await orbOn(client, 'Work');
  await refused(client.updateThread(orb.id, { multiplayer: true }), 'profile_in_use');
  await refused(client.updateThread(orb.id, { multiplayer: true, profile: null }), 'profile_clearing');
  await client.updateThread(orb.id, { profile: 'Demo' });
  await orb.until(() => orb.assignment.generation === 2);
  orb.report(null, 1);
  await orb.subscribe();
  await refused(client.updateThread(orb.id, { multiplayer: true }), 'profile_clearing');
  orb.report();
  await orb.until(() => orb.assignment.handIn.length === 0);
  await client.updateThread(orb.id, { multiplayer: true });
  await refused(client.updateThread(orb.id, { profile: 'Work' }), 'profile_not_multiplayer');

  await client.updateProfile('Demo', { allowMultiplayer: false });
  await orb.until(() => !orb.assignment.profile);
  expect(orb.assignment.handIn).toEqual([]);
});

test('G5: a thread that was shared, and the enrol token that made it, reach only shared profiles until a reset', async () => {
  const enrol = await enrolled();
  const { id, orbToken } = await enrol.createThread();
  await client.updateThread(id, { multiplayer: true });
  await client.updateThread(id, { multiplayer: false });
  const byGuest = server.client((await enrol.createThread()).orbToken);
  await refused(client.updateThread(id, { profile: 'Work' }), 'orb_was_shared');
  await refused(enrol.createThread({ profile: 'Work' }), 'orb_was_shared');
  for (const orb of [server.client(orbToken), byGuest]) {
    expect(await namesFor(orb)).toEqual(['Demo']);
    await refused(orb.chooseProfile({ profile: 'Work' }), 'orb_was_shared');
    await refused(orb.suggestProfile('Mine'), 'orb_was_shared');
  }
  expect(await namesFor(enrol)).toEqual(['Demo']);

  const fresh = server.client((await client.resetThread(id)).orbToken);
  await refused(server.client(orbToken).me(), 'token_revoked');
  await fresh.chooseProfile({ profile: 'Work' });
  expect(await namesFor(enrol)).toEqual(['Demo', 'Work']);
  expect(await namesFor(byGuest)).toEqual(['Demo']);

  await client.updateThread(id, { profile: null, multiplayer: true });
  await client.deleteThread(id);
  expect(await namesFor(enrol)).toEqual(['Demo']);
});

test('X6: an enrol token is limited to a profile, to reading and in time, and so are its threads', async () => {
  await refused((await enrolled()).createThread({ profile: 'Bank' }), 'forbidden');
  const limited = await enrolled({ profile: 'Work', readOnly: true });
  await refused(limited.createThread({ profile: 'Demo' }), 'forbidden');
  const thread = await limited.createThread({ readOnly: false });
  expect(thread).toMatchObject({ profile: 'Work', readOnly: true });
  await refused(server.client(thread.orbToken).chooseProfile({ profile: 'Demo' }), 'forbidden');
  const brief = await enrolled({ expiresInSeconds: 1 });
  await expect.poll(() => brief.me().catch(({ message }) => message), { interval: 200 }).toMatch('expired');
});

test('X6: revoking a token closes its sockets and those of the threads that it made', async () => {
  const { id, token } = await client.createToken();
  const [made, own] = [await orbOn(server.client(token), 'Work'), await orbOn(client, 'Work')];
  await client.revokeToken(id);
  expect(await made.next('error')).toMatchObject({ code: 'token_revoked' });
  await own.signIn('shop.test');

  const second = await client.createToken({ kind: 'user' });
  const events = new Peer(`${server.url}/v1/events`, { authorization: `Bearer ${second.token}` });
  await events.next('changed');
  await client.revokeToken(second.id);
  expect(await events.next('error')).toMatchObject({ code: 'token_revoked' });
});

test('X4: removing a user beside the running server revokes their orbs', async () => {
  const orb = await orbOn(client, 'Work');
  expect((await server.command(['user', 'remove', user.name])).status).toBe(0);
  expect(await orb.next('error')).toMatchObject({ code: 'token_revoked' });
  expect((await server.command(['user', 'list'])).stdout).not.toContain(user.id);
});

test('H3: a fork has what the original had, and its own life', async () => {
  const orb = await orbOn(client, 'Work');
  await orb.signIn('shop.test');
  expect(await client.forkProfile('Work', { name: 'Copy' })).toMatchObject({
    allowAgent: false,
    signedInSites: ['shop.test'],
  });
  await refused(client.forkProfile('Work', { name: 'copy' }), 'name_taken');
  await client.signOutSite('Work', 'shop.test');
  await client.deleteProfile('Work');
  expect((await orbOn(client, 'Copy')).values('shop.test')).toEqual({ sid: 'secret' });
});

test("X7: the cookie counts only from the service's own origin and host, and a session is no bearer token", async () => {
  const own = { origin: server.url, 'content-type': 'application/json' };
  const link = JSON.stringify({ token: new URL((await client.signInLink()).url).hash.slice(1) });
  expect((await raw('POST', '/v1/session', { ...own, origin: 'http://evil.test' }, link)).status).toBe(403);
  const [cookie] = (await raw('POST', '/v1/session', own, link)).headers['set-cookie'][0].split(';');
  const create = async (headers) => (await raw('POST', '/v1/threads', { cookie, ...headers })).status;

  expect(await create(own)).toBe(201);
  const rebound = { host: `evil.test:${server.port}`, origin: `http://evil.test:${server.port}` };
  for (const headers of [{}, { origin: 'null' }, { origin: `http://127.0.0.1:${server.port + 1}` }, rebound]) {
    expect(await create(headers)).toBe(403);
  }
  expect((await raw('GET', '/v1/profiles', { cookie, 'sec-fetch-site': 'same-site' })).status).toBe(403);
  expect(await new Peer(`${server.url}/v1/events`, { cookie, origin: 'http://evil.test' }).next('error')).toMatchObject(
    { code: 'forbidden' },
  );
  await refused(server.client(cookie.split('=')[1]).me(), 'unauthorized');
});

test.each([
  ['not JSON', '{', 400],
  ['a mistyped field', '{"multiPlayer":true}', 400],
  ['a wrong type', '{"title":7}', 400],
  ['a control character', '{"title":"a\\u0000"}', 400],
  ['too large', JSON.stringify({ title: 'x'.repeat(300_000) }), 413],
])('a body that is %s gets one sentence', async (_name, body, status) => {
  const answer = await raw(
    'POST',
    '/v1/threads',
    { authorization: `Bearer ${user.token}`, 'content-type': 'application/json' },
    body,
  );
  expect(answer).toMatchObject({ status, body: { error: { message: expect.stringMatching(/^[A-Z].*; .*\.$/) } } });
});

test('X5: the client names a bad address or an absent server, and keeps a token off plain HTTP', async () => {
  expect(() => new Client({ url: 'profiles.test', token: 'x' })).toThrow('AMP_PROFILE_URL');
  expect(() => new Client({ url: 'http://profiles.test', token: 'x' })).toThrow('use https');
  expect(new Client({ url: 'http://profiles.test/', token: 'x', allowPlainHttp: true }).url).toBe(
    'http://profiles.test',
  );
  await refused(new Client({ url: `http://127.0.0.1:${await freePort()}`, token: 'x' }).me(), 'unavailable');
  await refused(new Client({ url: `${server.url}/settings`, token: 'x' }).me(), 'unavailable');
  await refused(client.forgetSite('Work', '..'), 'bad_request');
});

test('D5: sockets and requests are limited for each token, and guesses for each address', async ({
  onTestFinished,
}) => {
  const strict = await startServer({ AMP_PROFILE_REQUESTS_PER_MINUTE: '20', AMP_PROFILE_MAX_SOCKETS: '2' });
  onTestFinished(() => strict.close());
  const [busy, calm] = [(await strict.addUser()).client, (await strict.addUser()).client];
  const codes = async (count, call) =>
    new Set(
      await Promise.all(
        Array.from({ length: count }, () =>
          call().then(
            () => 'ok',
            ({ code }) => code,
          ),
        ),
      ),
    );
  expect(await codes(21, () => busy.me())).toEqual(new Set(['ok', 'too_fast']));
  expect(await codes(61, () => strict.client('apu_guess').me())).toEqual(new Set(['unauthorized', 'too_fast']));
  const headers = { origin: strict.url, 'content-type': 'application/json' };
  expect(
    (await fetch(`${strict.url}/v1/session`, { method: 'POST', headers, body: '{"token":"apl_guess"}' })).status,
  ).toBe(429);

  const [first] = [await orbOn(calm, null), await orbOn(calm, null)];
  expect(await new WireOrb(strict.url, first.token).next('error')).toMatchObject({ code: 'unavailable' });
});
