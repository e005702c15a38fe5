import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../agent/chrome/ports.ts';
import { startLine } from '../support/line.ts';
import { COMMAND, runCommand } from '../support/orb.ts';
import { put, records } from '../support/site-data.ts';
import { useTools } from '../support/tools.ts';

const tools = useTools();

/** Starts a command of ours, and returns once it has printed one line of JSON. */
async function begin(args, more) {
  const env = tools.userEnv(more);
  const child = spawn(process.execPath, [COMMAND, ...args], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const ended = once(child, 'exit').then(([status]) => status);
  onTestFinished(() => child.stdin.end() && child.kill() && ended);
  const [line] = await once(createInterface(child.stdout), 'line');
  return {
    child,
    ended,
    said: JSON.parse(line),
    leftovers: () => readdirSync(env.TMPDIR).filter((name) => name.startsWith('amp-profile')),
  };
}

const WAITER =
  "process.on('SIGTERM', () => process.exit(42)); console.log(JSON.stringify(process.env)); process.stdin.resume()";
const beginRun = (options = [], more = {}) =>
  begin(['run', '--profile', 'Work', ...options, '--', 'node', '-e', WAITER], more);
const contextAt = async (cdpUrl) => (await chromium.connectOverCDP(cdpUrl)).contexts()[0];

test('X6 run gives its command a Chrome and no token, passes signals on, saves, and leaves nothing', async () => {
  const account = await tools.signIn();
  const { token } = await tools.client.createToken();
  const { child, ended, said, leftovers } = await beginRun(['--require-site', 'app.test'], {
    AMP_PROFILE_TOKEN: token,
  });
  expect(JSON.stringify(said)).not.toMatch(/ap[ueo]_[\w-]{40}/);
  expect(said).toMatchObject({ AGENT_BROWSER_CDP: said.CDP_URL, PLAYWRIGHT_MCP_CDP_ENDPOINT: said.CDP_URL });
  expect(existsSync(said.AMP_PROFILE_STORAGE_STATE)).toBe(true);
  const page = await (await contextAt(said.CDP_URL)).newPage();
  await page.goto(`${account}?set=x`);
  await page.evaluate(put, ['by', 'run']);
  await page.evaluate(() => localStorage.setItem('by', 'run'));

  child.kill('SIGTERM');
  expect(await ended).toBe(42);
  expect([leftovers(), await tools.client.listThreads()]).toEqual([[], []]);
  expect(await tools.values('app.test')).toMatchObject({ by: 'run' });
  expect(await (await tools.startOrb()).visit(account, records)).toEqual({ by: 'run' });
});

test('P8 runs at the same time have their own ports, and a read-only one sends nothing', async () => {
  const runs = await Promise.all([beginRun(), beginRun(['--read-only'])]);
  for (const [index, { said }] of runs.entries()) {
    await (await (await contextAt(said.CDP_URL)).newPage()).goto(
      tools.site.url('both.test', '/', { set: `run${index}=1` }),
    );
  }
  for (const { child } of runs) child.stdin.end();
  expect(await Promise.all(runs.map(({ ended }) => ended))).toEqual([0, 0]);
  expect(await tools.values('both.test')).toEqual({ run0: '1' });
  // Among so many, chance alone would give some port twice.
  expect(new Set(await Promise.all(Array.from({ length: 500 }, reservePort))).size).toBe(500);
});

test('P8 run --renew and use --renew show their terms, and a read-only token or thread refuses them', async () => {
  const { token } = await tools.client.createToken({ readOnly: true });
  const refusal = { status: 1, stderr: expect.stringMatching(/^[^\n]*leave out --renew[^\n]*\.\n$/) };
  const run = ['run', '--profile', 'Work', '--renew', '--', 'true'];
  expect(await tools.cli(run, { AMP_PROFILE_TOKEN: token })).toMatchObject(refusal);

  const { said } = await beginRun(['--renew']);
  const inside = (...args) => runCommand(args, said);
  const [{ id, renew }] = await tools.client.listThreads();
  expect(renew).toBe(true);
  expect((await inside('status')).stdout).toContain('Work (read-only with renewals)');
  expect((await inside('use', 'Work', '--read-only')).stdout).toContain('Using Work, read-only.');
  expect((await inside('use', 'Work', '--renew')).stdout).toContain('Using Work, read-only with renewals.');
  await tools.client.updateThread(id, { renew: false });
  await expect.poll(async () => (await inside('status')).stdout).toContain('Work (read-only)');
  expect(await inside('use', 'Work', '--renew')).toMatchObject(refusal);
});

async function beginRunOnLine() {
  const line = await startLine(tools.server.port);
  onTestFinished(line.close);
  const run = await beginRun([], { AMP_PROFILE_URL: line.url });
  return { ...run, line, page: await (await contextAt(run.said.CDP_URL)).newPage() };
}

test('D8 L8: run waits while a slow link moves 4.8 MB on four sites and then a sign-in', async () => {
  const { child, ended, line, page } = await beginRunOnLine();
  line.slowUploads(125_000);
  const hosts = [1, 2, 3, 4].map((n) => `large-${n}.test`);
  for (const host of hosts) {
    await page.goto(tools.site.url(host));
    await page.evaluate(() => localStorage.setItem('draft', 'x'.repeat(1_200_000)));
  }
  await page.goto(tools.site.url('last.test', '/login', { set: 'sid=last; HttpOnly' }));
  child.stdin.end();
  expect(await ended).toBe(0);
  const state = await tools.state();
  expect(state['last.test'].items).toMatchObject([{ value: 'last' }]);
  for (const host of hosts) expect(state[host].items[0].value).toHaveLength(1_200_000);
  for (const host of hosts) await tools.client.forgetSite('Work', host);
});

test.each([
  ['is cut', 1, ({ line }) => line.cut()],
  ['is cut after the last change', 0, null],
])('D8: a run whose link %s exits with %i', async (_what, status, before) => {
  const run = await beginRunOnLine();
  before?.(run);
  await run.page.goto(tools.site.url(`cut-${status}.test`, '/login', { set: 'sid=1; HttpOnly' }));
  if (!before) await runCommand(['save'], run.said).then(run.line.cut);
  run.child.stdin.end();
  expect(await run.ended).toBe(status);
  await tools.client.deleteThread((await tools.client.listThreads())[0].id, { discard: true });
});

test('D8: open exits with a failure when its sign-in is lost', async () => {
  const line = await startLine(tools.server.port);
  onTestFinished(line.close);
  const { child, ended, said } = await begin(['open', 'Work', '--json'], { AMP_PROFILE_URL: line.url });
  line.cut();
  await (await (await contextAt(said.cdpUrl)).newPage()).goto(
    tools.site.url('lost.test', '/login', { set: 'sid=1; HttpOnly' }),
  );
  child.kill('SIGINT');
  expect(await ended).toBe(1);
});

test('D8: run saves what its agent and Chrome left when they died', async () => {
  const { child, ended, said } = await beginRun();
  const page = await (await contextAt(said.CDP_URL)).newPage();
  await page.goto(tools.site.url('died.test'));
  await page.evaluate(put, ['by', 'run']);
  const { pid, chromePid } = (await runCommand(['status', '--json'], said)).json;
  for (const target of [pid, -chromePid]) process.kill(target, 'SIGKILL');
  await expect.poll(() => runCommand(['status'], said).then(({ stdout }) => stdout)).toContain('not running');
  child.stdin.end();
  expect(await ended).toBe(0);
  expect(await (await tools.startOrb()).visit(tools.site.url('died.test'), records)).toEqual({ by: 'run' });
});

test('a run that is killed is stopped and wiped all the same', async () => {
  const { child, said, leftovers } = await beginRun();
  child.kill('SIGKILL');
  await expect.poll(leftovers, { timeout: 60_000 }).toEqual([]);
  await expect(fetch(`${said.CDP_URL}/json/version`)).rejects.toThrow();
});

test.each([
  [['--profile', 'Work', '--require-site', 'other.test', '--', 'echo'], 1, /not signed in to other\.test/],
  [['--profile', 'Nobody', '--json', '--', 'echo'], 1, /no profile "Nobody"/],
  [['--profile', 'Work', '--', 'no-such-program'], 127, /cannot be run/],
  [['--', 'echo'], 2, /--profile/],
])('run %j fails on standard error alone', async (args, status, message) => {
  expect(await tools.cli(['run', ...args])).toEqual({ status, stdout: '', stderr: expect.stringMatching(message) });
});

test('open shows the address, gives a Desktop link where there is no display, and saves when its tab is closed', async () => {
  const address = tools.site.url('opened.test', '/login', { set: 'sid=by-hand; HttpOnly' });
  const { ended, said, leftovers } = await begin(['open', 'Work', address, '--json']);
  expect(said.desktopUrl).toContain(tools.server.url);
  await expect.poll(() => tools.values('opened.test')).toEqual({ sid: 'by-hand' });
  for (const page of (await contextAt(said.cdpUrl)).pages()) await page.close();
  expect(await ended).toBe(0);
  expect(leftovers()).toEqual([]);
});
