import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import { freePort } from '../support/server.ts';
import { CHROME_ARGS } from '../support/site.ts';
import { useTools } from '../support/tools.ts';

const tools = useTools();

async function brokenLinks(env, ...options) {
  const { status, json } = await tools.cli(['doctor', '--json', ...options], {
    AMP_PROFILE_CDP_PORT: String(await freePort()),
    ...env,
  });
  const broken = Object.fromEntries(
    json.links.flatMap(({ state, name, detail }) => (state === 'broken' ? [[name, detail]] : [])),
  );
  expect(status).toBe(Object.keys(broken).length > 0 ? 1 : 0);
  return broken;
}

test('doctor finds nothing wrong with a running orb, and --offline needs no server', async () => {
  expect(await brokenLinks((await tools.startOrb()).env)).toEqual({});
  expect(await brokenLinks({ AMP_PROFILE_URL: '', AMP_PROFILE_TOKEN: '' }, '--offline')).toEqual({});
});

test('doctor names no Chrome, a server that is down, and a port that is taken', async () => {
  const env = {
    AMP_PROFILE_CHROME: '/no/chrome',
    AMP_PROFILE_URL: `http://127.0.0.1:${await freePort()}`,
    AMP_PROFILE_CDP_PORT: String(tools.server.port),
  };
  expect(await brokenLinks(env)).toEqual({
    chrome: expect.stringContaining('not a program'),
    server: expect.stringContaining('does not answer'),
    port: expect.stringContaining('is taken'),
  });
});

test('doctor names a revoked token and a refused extension', async () => {
  const { id, token } = await tools.client.createToken();
  await tools.client.revokeToken(id);
  const env = {
    AMP_PROFILE_TOKEN: token,
    AMP_PROFILE_CHROME_ARGS: JSON.stringify([...CHROME_ARGS, '--disable-extensions']),
  };
  expect(await brokenLinks(env)).toEqual({
    token: expect.stringContaining('revoked'),
    extension: expect.stringContaining('extension'),
  });
});

/** The links that are broken with a server of this protocol, whose clock is so far ahead. */
async function brokenWithServer({ protocol = PROTOCOL_VERSION, aheadMs = 0 }) {
  const server = createServer((_request, response) =>
    response
      .setHeader('date', new Date(Date.now() + aheadMs).toUTCString())
      .end(JSON.stringify({ ok: true, protocol })),
  ).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return brokenLinks({
    AMP_PROFILE_CHROME: '/no/chrome',
    AMP_PROFILE_URL: `http://127.0.0.1:${server.address().port}`,
  });
}

test('D6 doctor names a protocol that is too new', async () => {
  expect((await brokenWithServer({ protocol: PROTOCOL_VERSION + 1 })).protocol).toMatch(/too new.*upgrade amp-profile/);
});

test('L10 doctor names a clock that is wrong by more than a minute', async () => {
  expect((await brokenWithServer({ aheadMs: 600_000 })).clock).toMatch(/clock is 10 minutes behind the server's/);
  expect((await brokenWithServer({ aheadMs: -3 * 3_600_000 })).clock).toMatch(/clock is 3 hours ahead of/);
  expect((await brokenWithServer({ aheadMs: 20_000 })).clock).toBeUndefined();
});
