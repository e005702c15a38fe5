import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, test } from 'vitest';
import { readText } from '../../agent/util/files.ts';
import { placeJsonFile } from '../../agent/util/json-file.ts';
import { Client } from '../../shared/client/index.ts';
import { runCommand, until } from '../support/orb.ts';
import { freePort } from '../support/server.ts';
import { CHROME_ARGS } from '../support/site.ts';
import { scratchFolder } from '../support/tools.ts';

async function newLocal() {
  const folder = scratchFolder();
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    XDG_CONFIG_HOME: join(folder, 'config'),
    PORT: String(await freePort()),
    AMP_PROFILE_LOCAL_DIR: folder,
    AMP_PROFILE_CDP_PORT: String(await freePort()),
    AMP_PROFILE_CHROME_ARGS: JSON.stringify(CHROME_ARGS),
  };
  const url = `http://127.0.0.1:${env.PORT}`;
  const processes = () =>
    readdirSync('/proc').filter((pid) => /^\d+$/.test(pid) && readText(`/proc/${pid}/cmdline`)?.includes(folder));

  /** `use` gets each orb's address by its thread's ID. Ctrl-C follows, which a terminal sends to the whole group. */
  async function whileRunning(use) {
    const local = spawn(process.execPath, ['dist/local.js'], {
      env,
      detached: true,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const ended = once(local, 'exit');
    let output = '';
    local.stdout.on('data', (data) => {
      output += data;
    });
    try {
      await until(() => output.includes('Ctrl-C') || local.exitCode !== null, 'the start', 60_000);
      expect(output).toContain(`${url}/sign-in#`);
      const orbs = Object.fromEntries(
        [...output.matchAll(/^Orb . +(\S+).*(thr_\w+)$/gm)].map(([, address, id]) => [id, address]),
      );
      const client = new Client({ url, token: readFileSync(join(folder, 'data.token'), 'utf8') });
      return await use({ orbs, client, output });
    } finally {
      if (local.exitCode === null) process.kill(-local.pid, 'SIGINT');
      expect(await ended).toEqual([0, null]);
      await expect.poll(processes).toEqual([]);
    }
  }
  return { folder, env, whileRunning };
}

const contextsOf = (orbs) =>
  Promise.all(Object.values(orbs).map(async (address) => (await chromium.connectOverCDP(address)).contexts()[0]));

/** Calls as the web app does, with a session's cookie. */
async function webAppOf(client) {
  const headers = { origin: client.url, 'content-type': 'application/json' };
  const body = JSON.stringify({ token: new URL((await client.signInLink()).url).hash.slice(1) });
  const signedIn = await fetch(`${client.url}/v1/session`, { method: 'POST', headers, body });
  const [cookie] = signedIn.headers.get('set-cookie').split(';');
  return new Client({
    url: client.url,
    fetch: (url, init) =>
      fetch(url, { ...init, headers: { ...Object.fromEntries(init.headers), origin: client.url, cookie } }),
  });
}

test('X3: npm start brings up a server and two orbs that sync, loopback too, and keeps their sign-ins for its next run, even with its token revoked', async () => {
  const { env, whileRunning } = await newLocal();
  const listed = async () => (await runCommand(['list'], env)).stdout;
  await whileRunning(async ({ orbs, client }) => {
    const [a, b] = await contextsOf(orbs);
    await a.addCookies([{ name: 'sid', value: '1', url: 'http://localhost' }]);
    await expect.poll(() => b.cookies()).toMatchObject([{ name: 'sid' }]);
    expect(await listed()).toBe('Work  signed in to 1 site: localhost\n');
    const tokens = await client.listTokens();
    expect(tokens).toMatchObject([{ label: 'npm start' }]);
    await client.revokeToken(tokens[0].id);
  });
  await whileRunning(async ({ orbs }) => {
    const cookies = await Promise.all((await contextsOf(orbs)).map((orb) => orb.cookies()));
    expect(cookies).toMatchObject([[{ value: '1' }], [{ value: '1' }]]);
    expect(await listed()).toContain('Work');
  });
});

test('P5 P11: npm start brings back nothing that was deleted, chooses no profile, and keeps ports and a login elsewhere', async () => {
  const { folder, whileRunning } = await newLocal();
  const [loginPath, login] = [
    join(folder, 'config/amp-profile/login.json'),
    { url: 'https://other.test', token: 'apu_other' },
  ];
  placeJsonFile(loginPath, login);
  const kept = await whileRunning(async ({ orbs, client, output }) => {
    expect(output).toContain('stays logged in to another server');
    const [a, b] = Object.keys(orbs);
    await client.createProfile({ name: 'Bank' });
    await client.deleteThread(a);
    await client.deleteProfile('Work');
    return { [b]: orbs[b] };
  });
  await whileRunning(async ({ orbs, client }) => {
    expect(orbs).toEqual(kept);
    expect(await client.listThreads()).toMatchObject([{ title: 'Orb B', profile: null }]);
    expect(await client.listProfiles()).toMatchObject([{ name: 'Bank' }]);
  });
  expect(JSON.parse(readFileSync(loginPath, 'utf8'))).toEqual(login);
});

test('P4: Ctrl-C just after New Thread leaves nothing running, and an orb that was attached elsewhere keeps its thread', async () => {
  const { folder, whileRunning } = await newLocal();
  const { ids, orbToken } = await whileRunning(async ({ orbs, client }) => {
    const [a, b] = Object.keys(orbs);
    const { orbToken } = await client.resetThread(a);
    const webApp = await webAppOf(client);
    const made = [await webApp.createThread(), await webApp.createThread()];
    await until(() => readdirSync(join(folder, 'orbs')).includes(made[0].id));
    return { ids: [b, ...made.map(({ id }) => id)], orbToken };
  });
  await whileRunning(async ({ orbs, client }) => {
    expect(Object.keys(orbs)).toEqual(ids);
    await new Client({ url: client.url, token: orbToken }).me();
  });
});
