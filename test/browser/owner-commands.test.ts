import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { runCommand, until } from '../support/orb.ts';
import { freePort } from '../support/server.ts';
import { CHROME_ARGS } from '../support/site.ts';
import { Peer } from '../support/wire-orb.ts';

const fleet = useFleet(['a']);
const asOwner = (...args) => runCommand(args, { AMP_PROFILE_URL: fleet.server.url, AMP_PROFILE_TOKEN: fleet.token });
const signIn = () => fleet.a.visit(fleet.site.url('shop.test', '/', { set: 'auth_token=1; HttpOnly' }));

test('X6 P8 H3: token and fork work from the command line', async () => {
  const { json } = await asOwner('token', 'create', '--profile', 'work', '--read-only', '--expires', '2h', '--json');
  expect(await fleet.server.client(json.token).createThread()).toMatchObject({ profile: 'Work', readOnly: true });
  expect(Date.parse(json.expiresAt) - Date.parse(json.createdAt)).toBeCloseTo(7_200_000, -4);
  expect((await asOwner('token', 'list')).stdout).toMatch(new RegExp(`${json.id} +enrol +only Work, read-only, until`));
  await asOwner('token', 'create', '--renew', '--label', 'CI');
  expect((await asOwner('token', 'list')).stdout).toMatch(/CI +read-only with renewals/);
  expect((await asOwner('token', 'create', '--expires', 'soon')).status).toBe(2);
  await asOwner('token', 'revoke', json.id);
  await expect(fleet.server.client(json.token).me()).rejects.toMatchObject({ code: 'token_revoked' });
  expect((await asOwner('fork', 'Work', 'Demo', '--allow-multiplayer', '--json')).json).toMatchObject({
    name: 'Demo',
    allowMultiplayer: true,
  });
});

test('P9 G2 G3: a real orb is cleared by an archive, before sharing, and when its profile is no longer allowed', async () => {
  const { a, client } = fleet;
  const update = (patch) => client.updateThread(a.thread.id, patch);
  await signIn();
  await update({ archived: true });
  await a.until({ ready: true, profile: null });
  expect(await a.cookies()).toEqual([]);
  await update({ archived: false });
  await a.until({ ready: true, profile: 'Work' });
  expect(await a.cookieValues('shop.test')).toEqual({ auth_token: '1' });

  a.line.cut();
  await update({ profile: 'Demo' });
  await expect(update({ multiplayer: true })).rejects.toMatchObject({ code: 'profile_clearing' });
  a.line.mend();
  await until(() => update({ multiplayer: true }).catch(() => false));
  await a.until({ ready: true, profile: 'Demo' });
  expect(await a.cookies()).toEqual([]);

  await signIn();
  await client.updateProfile('Demo', { allowMultiplayer: false });
  await a.until({ ready: true, profile: null });
  expect(await a.cookies()).toEqual([]);
});

test('P6: suggest waits for the owner, and returns with the orb on the approved profile', async () => {
  const orb = await fleet.startOrb({});
  const answered = async (answer) => {
    const asking = orb.cli('suggest', 'Lunch', '--json');
    const { id } = await until(async () => (await fleet.client.listSuggestions())[0]);
    await fleet.client.answerSuggestion(id, answer);
    return asking;
  };
  expect(await answered({ approve: false })).toMatchObject({ status: 1, json: { error: { code: 'declined' } } });
  expect(await answered({ approve: true, name: 'Food' })).toMatchObject({
    status: 0,
    json: { ready: true, profile: 'Food' },
  });
});

test('a host imports the client by the package name', async () => {
  const script = `import { Client } from 'amp-profile';
    console.log((await new Client({ url: process.env.URL, token: process.env.TOKEN }).me()).kind)`;
  const env = { URL: fleet.server.url, TOKEN: fleet.token };
  expect((await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { env })).stdout).toBe(
    'user\n',
  );
});

test('under npm start, a thread from the web app gets a local orb', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-local-'));
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    XDG_CONFIG_HOME: folder,
    PORT: `${await freePort()}`,
    AMP_PROFILE_LOCAL_DIR: folder,
    AMP_PROFILE_CDP_PORT: `${await freePort()}`,
    AMP_PROFILE_CHROME: process.env.AMP_PROFILE_CHROME,
    AMP_PROFILE_CHROME_ARGS: JSON.stringify(CHROME_ARGS),
  };
  const local = spawn(process.execPath, ['dist/local.js'], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(async () => {
    if (local.kill()) await once(local, 'exit');
    rmSync(folder, { recursive: true, force: true });
  });
  let output = '';
  local.stdout.on('data', (data) => {
    output += data;
  });
  const link = new URL(await until(() => /Sign in +(\S+)\n/.exec(output)?.[1], 'the link', 60_000));
  const headers = { origin: link.origin, 'content-type': 'application/json' };
  const post = (path, body) => fetch(link.origin + path, { method: 'POST', headers, body: JSON.stringify(body) });
  headers.cookie = (await post('/v1/session', { token: link.hash.slice(1) })).headers.getSetCookie()[0].split(';')[0];
  const { id } = await (await post('/v1/threads', { profile: 'Work' })).json();
  const viewer = new Peer(`${link.origin}/v1/threads/${id}/desktop`, headers);
  await viewer.next('binary');
  await viewer.close();
});
