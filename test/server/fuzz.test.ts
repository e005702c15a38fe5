import { randomUUID } from 'node:crypto';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Replica } from '../../agent/sync/replica/replica.ts';
import { keyOf, siteOf } from '../../shared/model/item.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { ErrorBody } from '../../shared/protocol/errors.ts';
import { PROTOCOL_VERSION, ServerMessage } from '../../shared/protocol/sync.ts';
import { startServer } from '../support/server.ts';
import { cookie, entry, orbOn, Peer, WireOrb } from '../support/wire-orb.ts';
import { leastOf, operationsOf } from './operations-of.ts';

// The server runs under a cap on its heap, and the test's time-out is the cap on time. FUZZ_SEED and FUZZ_RUNS go further.
const options = (runs) => ({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? runs),
  endOnFailure: true,
});

let server, client, token, bystander;
beforeAll(async () => {
  server = await startServer({ NODE_OPTIONS: '--max-old-space-size=256', AMP_PROFILE_REQUESTS_PER_MINUTE: '1000000' });
  ({ client, token } = await server.addUser());
  for (const name of ['Work', 'Calm']) await client.createProfile({ name, allowAgent: true });
  bystander = await orbOn(client, 'Calm');
});
afterAll(() => server.close());

async function expectUnharmed() {
  await bystander.signIn('calm.test', `${Math.random()}`);
  expect(server.output).not.toContain('"level":50');
}

/** Whatever the server took, a new agent's replica gets through all of it, up to what Chrome is given at its start. */
async function expectReadable(orbToken) {
  const peer = await new Peer(`${server.url}/v1/sync`, { authorization: `Bearer ${orbToken}` }).opened();
  peer.send({ type: 'hello', protocol: PROTOCOL_VERSION });
  const { assignment } = await peer.next('assignment');
  peer.send({ type: 'subscribe', profileId: assignment.profile.id, have: [] });
  await peer.until(() => peer.inbox.some(({ type }) => type === 'synced'));
  await peer.close();
  const around = { readOnly: false, renew: false, neverSync: new NeverSync(), now: Date.now, newId: randomUUID };
  const replica = new Replica(assignment.profile.id, around);
  replica.server.subscribe();
  for (const message of peer.inbox) replica.receive(ServerMessage.parse(message));
  replica.takeHoldRules('all');
  expect(replica.restart().every((item) => siteOf(item))).toBe(true);
  expect(replica.server.isSynced).toBe(true);
}

const nasty = fc.oneof(
  fc.jsonValue({ maxDepth: 2, stringUnit: 'binary' }),
  fc.constantFrom(
    '',
    '\0',
    '\ud800',
    '__proto__',
    '..',
    '%',
    "'",
    'x'.repeat(70_000),
    'prf_\0',
    -1,
    2 ** 48,
    2 ** 53 - 1,
    2 ** 53,
    1e308,
    0.5,
    null,
    [],
    {},
  ),
);

/** Replaces or removes the value at a random place. */
function mutate(value, [choice, ...path], replacement) {
  const keys = value && typeof value === 'object' ? Object.keys(value) : [];
  if (choice === undefined || keys.length === 0) return replacement;
  const key = keys[choice % keys.length];
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
    [key]: mutate(value[key], path, replacement),
  });
}
const mutations = fc.array(
  fc.tuple(fc.array(fc.nat(50), { minLength: 1, maxLength: 6 }), fc.option(nasty, { nil: undefined })),
  { maxLength: 2 },
);
const mutated = (value, changes) =>
  changes.reduce((result, [path, replacement]) => mutate(result, path, replacement), value);

test('D5: mangled WebSocket messages get an answer or a reason, and harm nobody', async () => {
  const orb = await orbOn(client, 'Work');
  const profileId = orb.assignment.profile.id;
  await orb.signIn('shop.test');
  const items = [
    cookie('shop.test', 'sid', 'next', { httpOnly: true, expires: 4e9 }),
    entry('shop.test', 'token', 'value'),
  ];
  const route = { address: 'POST shop.test/token', key: keyOf(items[1]), singleUse: true };
  const messages = [
    ...['write', 'sign-out', 'refusal'].map((kind) => () => ({
      type: 'change',
      profileId,
      change: orb.change(items, { kind }),
    })),
    ...['login', 'renewal'].map((action) => () => ({
      type: 'change',
      profileId,
      change: orb.change(items, { action, scope: ['shop.test'], leaseId: 'lease', learned: [route] }),
    })),
    () => ({ type: 'change', profileId, change: orb.change(items, { kind: 'sign-out', epoch: 2 ** 53 - 1 }) }),
    ...['login', 'failed-login', 'tab-login', 'tool', 'page', 'login-page'].map((saw) => () => ({
      type: 'evidence',
      profileId,
      evidence: {
        host: 'shop.test',
        saw,
        epoch: 0,
        loginIds: [],
        keys: ['k'],
        page: 'p',
        form: { host: 'a.test', page: 'q' },
      },
    })),
    () => ({ type: 'lease', profileId, site: 'shop.test', lease: { id: 'lease', subject: 'key', token: 'token' } }),
    () => ({ type: 'subscribe', profileId, have: [...orb.versions] }),
    () => ({ type: 'state', generation: 1, holds: profileId, ready: true }),
  ];
  const property = fc.asyncProperty(
    fc.array(fc.tuple(fc.constantFrom(...messages), mutations), { minLength: 1, maxLength: 3 }),
    async (sent) => {
      const peer = await new WireOrb(server.url, orb.token).opened();
      peer.send({ type: 'hello', protocol: PROTOCOL_VERSION });
      for (const [make, changes] of sent) peer.send(mutated(make(), changes));
      peer.send('the end');
      expect((await peer.next('error')).code).toMatch(/bad_request|forbidden/);
      await peer.close();
      await expectReadable(orb.token);
    },
  );
  await fc.assert(property, options(250));
  await orbOn(client, 'Work');
  await client.listSites('Work');
  await expectUnharmed();
});

test('D5: a message of millions of faults is refused within the memory cap', async () => {
  const orb = await orbOn(client, 'Work');
  orb.send({
    type: 'change',
    profileId: orb.assignment.profile.id,
    change: orb.change([cookie('a.test', 'n', '1')], { operations: Array(2e6).fill(0) }),
  });
  expect((await orb.next('error')).code).toBe('bad_request');
  await expect(
    client.json({}, 'POST', '/v1/profiles/Work/import', { items: Array(2e6).fill(0), passwords: [] }),
  ).rejects.toMatchObject({ code: 'bad_request' });
  const again = await orbOn(client, 'Work');
  again.socket.send(`[${'{},'.repeat(2e7)}{}]`);
  expect((await again.next('error')).code).toBe('too_large');
  await expectUnharmed();
});

test('D5: mangled HTTP bodies and paths get an answer or an error in our form, and harm nobody', async () => {
  const orb = await orbOn(client, 'Work');
  const operations = (await operationsOf(server)).filter(
    ({ method, path, ...rest }) =>
      method !== 'DELETE' && !rest['x-websocket'] && !/settings|reset|orb\/profile/.test(path),
  );
  const fullOf = (schema) =>
    schema?.properties
      ? Object.fromEntries(Object.entries(schema.properties).map(([name, field]) => [name, leastOf(field)]))
      : undefined;
  const ids = {
    threads: (await client.createThread()).id,
    profiles: (await client.createProfile({ name: 'Fuzzed' })).id,
    saves: orb.assignment.profile.id,
  };
  const oddSegment = fc.option(
    fc.oneof(
      fc.string({ unit: 'grapheme', minLength: 3 }).map(encodeURIComponent),
      fc.constantFrom('%00', '%', '%ff', 'x'.repeat(2000)),
    ),
    { freq: 2 },
  );

  const property = fc.asyncProperty(
    fc.constantFrom(...operations),
    mutations,
    oddSegment,
    async (operation, changes, segment) => {
      const path = operation.path.replace(
        /(\w+)\/\{\w+\}/g,
        (_all, kind) => `${kind}/${segment ?? ids[kind] ?? 'a'.repeat(64)}`,
      );
      const body = operation.method === 'GET' ? undefined : JSON.stringify(mutated(fullOf(operation.schema), changes));
      const secret = { orb: orb.token, admin: await server.admin() }[operation['x-callers'][0]] ?? token;
      const headers = { authorization: `Bearer ${secret}`, origin: server.url, 'content-type': 'application/json' };
      const response = await fetch(server.url + path, { method: operation.method, headers, body });
      const text = await response.text();
      expect(response.status, `${operation.name}: ${text}`).toBeLessThan(500);
      if (!response.ok) ErrorBody.parse(JSON.parse(text));
    },
  );
  await fc.assert(property, options(1000));
  await expectUnharmed();
});
