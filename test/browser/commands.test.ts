import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { runCommand } from '../support/orb.ts';
import { freePort } from '../support/server.ts';

const fleet = useFleet(['a']);

const ONE_SENTENCE = /^[^\n]+[.;:,] [^\n]+\.\n$/;
const userEnv = () => ({
  XDG_CONFIG_HOME: join(fleet.server.folder, 'config'),
  AMP_PROFILE_HOME: join(fleet.server.folder, 'no-orb'),
});
const asUser = (...args) => runCommand(args, userEnv());

test('P1: a user logs in and manages profiles', async () => {
  expect(await asUser('list')).toMatchObject({ status: 1, stderr: expect.stringContaining('amp-profile login') });
  expect(await runCommand(['login', `${fleet.server.url}/`], userEnv(), ` ${fleet.token}\r\n`)).toMatchObject({
    status: 0,
  });
  expect(statSync(join(userEnv().XDG_CONFIG_HOME, 'amp-profile/login.json')).mode & 0o077).toBe(0);

  expect((await asUser('create', 'Personal', '--json')).json).toMatchObject({
    name: 'Personal',
    allowAgent: false,
    allowMultiplayer: false,
  });
  expect(await asUser('create', 'personal', '--json')).toMatchObject({
    status: 1,
    json: { error: { code: 'name_taken' } },
  });
  expect(await asUser('create', 'no spaces')).toMatchObject({ status: 1, stderr: expect.stringContaining('3 to 32') });
  expect((await asUser('rename', 'PERSONAL', 'Home')).stdout).toContain('Home');
  expect((await asUser('set', 'Home', '--allow-agent', '--never-sync', 'a.test, b.test', '--json')).json).toMatchObject(
    { allowAgent: true, neverSync: ['a.test', 'b.test'] },
  );
  expect((await asUser('set', 'Home', '--allow-multiplayer', '--json')).json).toMatchObject({
    allowAgent: true,
    allowMultiplayer: true,
  });
  expect((await asUser('delete', 'Home')).status).toBe(0);
  expect((await asUser('list', '--json')).json.profiles.map(({ name }) => name)).toEqual(['Work']);
  for (const wrong of [['set', 'Work'], ['use'], ['nonsense'], ['list', '--nonsense']])
    expect((await asUser(...wrong)).status).toBe(2);
});

test('X5: a stored token goes to no other server', async () => {
  const { stderr } = await runCommand(['list'], { ...userEnv(), AMP_PROFILE_URL: fleet.site.url('127.0.0.1') });
  expect([stderr, fleet.site.requests]).toEqual([expect.stringContaining('not logged in'), []]);
});

test('H1 H4: the owner sees where a profile is signed in, signs out, forgets, and reads what happened', async () => {
  const { a, site } = fleet;
  await a.visit(site.url('visited.test', '/', { set: 'sessionid=visitor; HttpOnly' }));
  const form = `<form method="post" action="${site.url('mail.test', '/login', { to: '/' })}"><input name="password" value="x"><button>Go</button></form>`;
  // The login changes no cookie: the site promotes the visitor's session.
  const page = await a.open(
    site.url('mail.test', '/form', { set: ['sessionid=secret; HttpOnly', 'theme=dark'], html: form }),
  );
  await page.click('button');
  await expect
    .poll(async () => (await asUser('sites', 'Work')).stdout)
    .toBe('Work is signed in to 1 site.\nmail.test     signed in\nvisited.test  not signed in\n');
  expect((await a.cli('list')).stdout).toBe('Work  signed in to 1 site: mail.test\n');

  // H5: a host below the signed-in one does not see its cookie.
  expect((await asUser('sign-out', 'Work', 'www.mail.test')).status).toBe(1);
  await asUser('sign-out', 'Work', 'https://mail.test/inbox');
  await expect.poll(() => a.cookieValues('mail.test')).toEqual({ theme: 'dark' });
  await asUser('forget', 'Work', 'mail.test');
  await expect.poll(() => a.cookieValues('mail.test')).toEqual({});
  expect((await asUser('sign-out', 'Work', 'never-seen.test')).status).toBe(1);
  expect((await asUser('log', 'Work')).stdout).toMatch(
    /You +forgot mail.test\n.*You +signed out of mail.test\n.* a +signed in to mail.test\n.* a +used the profile/,
  );
});

test.each([
  ['no token', { AMP_PROFILE_TOKEN: '' }, 'AMP_PROFILE_TOKEN is not set'],
  ['a wrong token', { AMP_PROFILE_TOKEN: 'apo_wrong' }, 'token'],
  ['a user token', () => ({ AMP_PROFILE_TOKEN: fleet.token }), 'user token must never enter an orb'],
  ['a bad address', { AMP_PROFILE_URL: 'profiles.test' }, 'not a plain http or https URL'],
  ['plain HTTP beyond loopback', { AMP_PROFILE_URL: 'http://profiles.test' }, 'AMP_PROFILE_ALLOW_HTTP'],
  ['an absent server', async () => ({ AMP_PROFILE_URL: `http://127.0.0.1:${await freePort()}` }), 'does not answer'],
  ['a bad Chrome path', { AMP_PROFILE_CHROME: '/no/such/chrome' }, 'not a program'],
  ['a program that is not Chrome', { AMP_PROFILE_CHROME: 'false' }, 'AMP_PROFILE_CHROME'],
  ['bad Chrome arguments', { AMP_PROFILE_CHROME_ARGS: '--lang=de' }, 'JSON array'],
  [
    'a taken port',
    async () => {
      const stranger = createServer().listen(0, '127.0.0.1');
      onTestFinished(() => stranger.close());
      await once(stranger, 'listening');
      return { AMP_PROFILE_CDP_PORT: String(stranger.address().port) };
    },
    'is taken',
  ],
])('use says what is wrong with %s, and leaves no agent behind', async (_what, env, cause) => {
  const orb = await fleet.newOrb({}, typeof env === 'function' ? await env() : env);
  const { status, stderr } = await orb.cli('use', 'Work');
  expect([status, stderr, stderr]).toEqual([1, expect.stringContaining(cause), expect.stringMatching(ONE_SENTENCE)]);
  await expect.poll(() => orb.status()).toBeUndefined();
});

test('a wrong name, a second agent and a wrong token change nothing in a running orb', async () => {
  const { a } = fleet;
  const { chromePid } = await a.status();
  expect(await a.cli('use', 'Wrok')).toMatchObject({ status: 1, stderr: expect.stringMatching(ONE_SENTENCE) });
  expect(await a.cli('agent')).toMatchObject({ status: 1, stderr: expect.stringContaining('already runs') });
  expect(await a.run('agent', '--detach')).toMatchObject({ ready: true, profile: 'Work', chromePid });
  await a.killAgent();
  expect((await runCommand(['agent'], { ...a.env, AMP_PROFILE_TOKEN: 'apo_wrong' })).status).toBe(1);
  const both = await Promise.all([a.run('agent', '--detach'), a.run('agent', '--detach')]);
  expect(both).toMatchObject([{ profile: 'Work', chromePid }, { pid: both[0].pid }]);
});

test('env points tools at Chrome, and stop ends a Chrome whose agent has died', async () => {
  const { a } = fleet;
  const { stdout } = await a.cli('env');
  expect(execFileSync('sh', ['-c', `${stdout} printenv AGENT_BROWSER_CDP`], { encoding: 'utf8' })).toBe(
    `${a.cdpUrl}\n`,
  );
  await a.killAgent();
  await a.visit(fleet.site.url('orphan.test', '/', { set: 'sid=1; HttpOnly' }));
  expect(await a.run('stop')).toMatchObject({ running: false, pending: 0 });
  expect([a.chromePid, await fleet.values('orphan.test')]).toEqual([undefined, { sid: '1' }]);
});

test('the shim hands other calls to the next amp, and replaces no other program', async () => {
  const [first, second, real] = ["it's first", 'second', 'real'].map((name) => join(fleet.a.folder, name));
  mkdirSync(real);
  writeFileSync(join(real, 'amp'), '#!/bin/sh\nprintf "%s|" "$@"', { mode: 0o755 });
  for (const folder of [first, second, first]) expect((await asUser('shim', folder)).status).toBe(0);
  expect((await asUser('shim', real)).status).toBe(1);
  const env = { PATH: [first, second, real, process.env.PATH].join(':') };
  expect(execFileSync('amp', ['threads', 'a b', '*'], { env, encoding: 'utf8' })).toBe('threads|a b|*|');
});
