import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../shared/client/index.ts';
import { TestOrb } from '../support/orb.ts';
import { freePort, startServer } from '../support/server.ts';

const keys = await generateKeyPair('RS256');
const issuer = createServer(async ({ url }, response) => {
  const published = { keys: [await exportJWK(keys.publicKey)] };
  response.end(JSON.stringify(url === '/keys' ? published : { issuer: issuerUrl, jwks_uri: `${issuerUrl}/keys` }));
});
await once(issuer.listen(0, '127.0.0.1'), 'listening');
const issuerUrl = `http://127.0.0.1:${issuer.address().port}`;

let server;
let owner;
beforeAll(async () => {
  server = await startServer({
    AMP_PROFILE_OIDC_ISSUER: issuerUrl,
    AMP_PROFILE_OIDC_AUDIENCE: 'profiles',
    AMP_PROFILE_OIDC_USERS: 'U-1=ada, U-2=nobody',
  });
  owner = (await server.addUser('ada')).client;
  await owner.createProfile({ name: 'Work', allowAgent: true });
  await owner.createProfile({ name: 'Bank' });
});
afterAll(() => {
  issuer.close();
  return server.close();
});

const seconds = () => Math.floor(Date.now() / 1000);
const claimsOf = (claims) => ({
  iss: issuerUrl,
  aud: 'profiles',
  user_id: 'U-1',
  thread_id: 'T-0',
  iat: seconds(),
  exp: seconds() + 600,
  ...claims,
});
const idToken = (claims, key = keys.privateKey) =>
  new SignJWT(claimsOf(claims)).setProtectedHeader({ alg: 'RS256' }).sign(key);
const trade = (token, url = server.url) => new Client({ url }).enrol(token);
const enrol = async (claims) => server.client((await trade(await idToken(claims))).orbToken);

test('X6: an orb enrols with an ID token and no stored secret, and reaches only what an enrol token does', {
  tags: 'chrome',
}, async () => {
  const env = { AMP_PROFILE_ID_TOKEN_COMMAND: 'echo "$ID_TOKEN"', ID_TOKEN: await idToken({ thread_id: 'T-1' }) };
  const orb = new TestOrb(server.url, '', await freePort(), env);
  onTestFinished(() => orb.close());
  expect(await orb.run('use', 'Work')).toMatchObject({ ready: true, profile: 'Work' });
  expect((await orb.cli('use', 'Bank')).stderr).toMatch(/Only the owner/);
  expect(await owner.listThreads({ externalId: 'T-1' })).toHaveLength(1);

  await owner.revokeToken((await owner.listTokens()).find(({ label }) => label?.includes('T-1')).id);
  await orb.until({ profile: null });
  await expect(enrol({ thread_id: 'T-1' })).rejects.toMatchObject({ code: 'token_revoked' });
});

test.each([
  ['another audience', () => idToken({ aud: 'other' })],
  ['another issuer', () => idToken({ iss: 'https://other.test' })],
  ['an expiry in the past', () => idToken({ exp: seconds() - 120 })],
  ['an age of an hour', () => idToken({ iat: seconds() - 3600 })],
  ['an unknown user', () => idToken({ user_id: 'ada' })],
  ['a user who does not exist', () => idToken({ user_id: 'U-2' })],
  ['no thread', () => idToken({ thread_id: undefined })],
  ["another's signature", async () => idToken({}, (await generateKeyPair('RS256')).privateKey)],
  ['no signature', () => new UnsecuredJWT(claimsOf({})).encode()],
])('an ID token with %s is refused', async (_, make) => {
  await expect(trade(await make())).rejects.toMatchObject({ code: 'unauthorized' });
});

test('ID tokens are off by default', async () => {
  const plain = await startServer();
  onTestFinished(() => plain.close());
  await expect(trade(await idToken(), plain.url)).rejects.toMatchObject({ code: 'forbidden' });
});

test('G5: a new ID token gets a guest of a shared thread no fresh start, and one from before a reset gets nothing', async () => {
  const { id } = await owner.createThread({ externalId: 'T-2' });
  await owner.updateThread(id, { multiplayer: true });
  await owner.updateThread(id, { multiplayer: false });
  const guest = await enrol({ thread_id: 'T-2' });
  await expect(guest.chooseProfile({ profile: 'Work' })).rejects.toMatchObject({ code: 'orb_was_shared' });
  await owner.resetThread(id);
  await expect(enrol({ thread_id: 'T-2', iat: seconds() - 5 })).rejects.toThrow(/older than/);

  await owner.updateThread(id, { multiplayer: true });
  await owner.deleteThread(id);
  await expect(enrol({ thread_id: 'T-2' })).rejects.toMatchObject({ code: 'token_revoked' });
});

test("X8: an enrol token cannot claim a host's thread ID, and the owner cannot give one twice", async () => {
  const enrolled = server.client((await owner.createToken()).token);
  await expect(enrolled.createThread({ externalId: 'T-3' })).rejects.toMatchObject({ code: 'forbidden' });
  await enrol({ thread_id: 'T-3' });
  await expect(enrolled.createThread({ externalId: 'T-3' })).rejects.toMatchObject({ code: 'forbidden' });
  await expect(owner.createThread({ externalId: 'T-3' })).rejects.toMatchObject({ code: 'name_taken' });
  const [{ id }] = await owner.listThreads({ externalId: 'T-3' });
  await owner.deleteThread(id);
  await owner.createThread({ externalId: 'T-3' });
  await (await server.addUser()).client.createThread({ externalId: 'T-3' });
});

test('X6: a request whose body arrives after its token was revoked is refused', async () => {
  const { id, token } = await owner.createToken({ kind: 'user' });
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json', expect: '100-continue' };
  const held = request(`${server.url}/v1/tokens`, { method: 'POST', headers });
  await once(held, 'continue');
  await owner.revokeToken(id);
  const [response] = await once(held.end('{"kind":"user"}'), 'response');
  expect(response.resume().statusCode).toBe(401);
});
