import { afterAll, beforeAll, expect, test } from 'vitest';
import { ERROR_STATUS } from '../../shared/protocol/errors.ts';
import { startServer } from '../support/server.ts';
import { orbOn, Peer } from '../support/wire-orb.ts';
import { operationsOf } from './operations-of.ts';

// Written by hand, so that a route which is new, or lets more callers in, fails here until someone has thought about it.
const POLICY = {
  anyone: ['GET /openapi.json', 'GET /healthz', 'POST /v1/session', 'POST /v1/enrol'],
  admin: ['POST /v1/users', 'GET /metrics'],
  'user enrol orb admin': ['GET /v1/me'],
  'user enrol orb': ['GET /v1/profiles'],
  'user enrol': ['POST /v1/threads'],
  'user desktop': ['GET /v1/threads/{id}/desktop'],
  user: [
    'PATCH /v1/settings',
    'POST /v1/sign-in-links',
    'DELETE /v1/session',
    'GET /v1/events',
    'GET POST /v1/tokens',
    'DELETE /v1/tokens/{id}',
    'POST /v1/profiles',
    'GET PATCH DELETE /v1/profiles/{profile}',
    'GET /v1/profiles/{profile}/sites /v1/profiles/{profile}/log /v1/profiles/{profile}/export',
    'POST /v1/profiles/{profile}/fork /v1/profiles/{profile}/import /v1/profiles/{profile}/sites/{site}/sign-out',
    'DELETE /v1/profiles/{profile}/sites/{site}',
    'GET /v1/threads',
    'GET PATCH DELETE /v1/threads/{id}',
    'POST /v1/threads/{id}/reset /v1/threads/{id}/desktop-link',
    'GET /v1/suggestions /v1/requests',
    'POST /v1/suggestions/{id}/answer /v1/requests/{id}/answer',
  ],
  orb: [
    'GET /v1/sync /v1/orb/desktop/{session} /v1/orb/suggestions/{id} /v1/orb/sites /v1/orb/requests/{id}',
    'GET DELETE /v1/orb',
    'PUT /v1/orb/profile /v1/orb/title',
    'POST /v1/orb/suggestions /v1/orb/requests',
    'GET POST /v1/saves/{profileId}',
    'GET /v1/saves/{profileId}/head',
    'POST /v1/saves/{profileId}/check /v1/saves/{profileId}/chunks/{id}/keep',
    'POST /v1/saves/{profileId}/chunks',
    'PUT /v1/saves/{profileId}/chunks/{id}',
  ],
};

const allowed = new Map(
  Object.entries(POLICY).flatMap(([callers, lines]) =>
    lines.flatMap((line) =>
      line
        .match(/\b[A-Z]{3,}/g)
        .flatMap((method) => line.match(/\/\S+/g).map((path) => [`${method} ${path}`, callers])),
    ),
  ),
);

let server, operations;
beforeAll(async () => {
  server = await startServer();
  operations = await operationsOf(server);
});
afterAll(() => server.close());

/** A user with one of everything. */
async function world() {
  const { client, token } = await server.addUser();
  const profile = await client.createProfile({ name: 'Work', allowAgent: true });
  const enrol = await client.createToken();
  const orb = await orbOn(server.client(enrol.token), 'Work');
  await orb.signIn('shop.test');
  await orb.close();
  const suggestion = await server.client(orb.token).suggestProfile('Idea');
  const request = await server.client(orb.token).askToSignIn({ url: 'https://bank.test/' });
  const secretOf = ({ url }) => new URL(url).hash.slice(1);
  const headers = { origin: server.url, 'content-type': 'application/json' };
  const signIn = await fetch(`${server.url}/v1/session`, {
    method: 'POST',
    headers,
    body: JSON.stringify({ token: secretOf(await client.signInLink()) }),
  });
  const bearer = (secret) => ({ authorization: `Bearer ${secret}` });
  const revoked = await client.createToken({ kind: 'user' });
  await client.revokeToken(revoked.id);
  const callers = {
    nobody: {},
    revoked: bearer(revoked.token),
    link: bearer(secretOf(await client.signInLink())),
    admin: bearer(await server.admin()),
    desktop: bearer(secretOf(await client.desktopLink(orb.id))),
    enrol: bearer(enrol.token),
    orb: bearer(orb.token),
    browser: { cookie: signIn.headers.getSetCookie()[0].split(';')[0], origin: server.url },
    user: bearer(token),
  };
  const ids = {
    threads: orb.id,
    tokens: enrol.id,
    suggestions: suggestion.id,
    requests: request.id,
    chunks: 'a'.repeat(64),
    profiles: profile.id,
    saves: profile.id,
    sites: 'shop.test',
    desktop: 'session',
  };
  return { callers, client, fill: (path) => path.replace(/(\w+)\/\{\w+\}/g, (_all, kind) => `${kind}/${ids[kind]}`) };
}

/** The status, or for a socket the status of its refusal and 101 if there is none. */
async function call(operation, path, headers) {
  if (!operation['x-websocket']) {
    const { type, body } = operation.sample;
    return (
      await fetch(server.url + path, {
        method: operation.method,
        body,
        headers: { ...headers, ...(type && { 'content-type': type }) },
      })
    ).status;
  }
  const peer = await new Peer(server.url + path, headers).opened();
  // A refusal comes after at most a few queries, all of which are done once a later request has been answered.
  for (let turn = 0; turn < 2; turn++) await fetch(`${server.url}/healthz`);
  peer.socket.close();
  await peer.closed;
  return ERROR_STATUS[peer.inbox.find(({ type }) => type === 'error')?.code] ?? 101;
}

test('X1 X6: every route in the OpenAPI document has a policy here, and states the same one', () => {
  const stated = operations.map((operation) => [operation.name, [operation['x-callers']].flat().join(' ')]);
  expect(Object.fromEntries(stated)).toEqual(Object.fromEntries(allowed));
});

test('X1 X6: every route and socket lets in exactly the callers of its policy', async () => {
  const wrong = [];
  let own = await world();
  for (const operation of operations.filter(({ name }) => allowed.get(name) !== 'anyone')) {
    for (const who of Object.keys(own.callers)) {
      const status = await call(operation, own.fill(operation.path), own.callers[who]);
      const isAllowed = allowed
        .get(operation.name)
        ?.split(' ')
        .includes(who === 'browser' ? 'user' : who);
      const expected = ['nobody', 'revoked', 'link'].includes(who) ? [401, 429] : [403];
      if (isAllowed ? [401, 403, 500].includes(status) : !expected.includes(status))
        wrong.push(`${operation.name} by ${who}: ${status}`);
      // These take the world's tokens with them.
      if (isAllowed && (operation.method === 'DELETE' || /reset|answer|orb\/profile/.test(operation.path)))
        own = await world();
    }
  }
  expect(wrong).toEqual([]);
});

test("X1: on every route and socket, another user's things do not exist", async () => {
  const [own, other] = [await world(), await world()];
  const before = await Promise.all([
    other.client.listProfiles(),
    other.client.listTokens(),
    other.client.listSuggestions(),
  ]);
  const wrong = [];
  // A Desktop session is addressed within the orb's own thread, so its name reaches nobody else's.
  for (const operation of operations.filter(({ path }) => path.includes('{') && !path.includes('{session}'))) {
    for (const who of allowed.get(operation.name).split(' ')) {
      const status = await call(operation, other.fill(operation.path), own.callers[who]);
      if (status !== 404) wrong.push(`${operation.name} by ${who}: ${status}`);
    }
  }
  expect(wrong).toEqual([]);
  expect(
    await Promise.all([other.client.listProfiles(), other.client.listTokens(), other.client.listSuggestions()]),
  ).toEqual(before);
});
