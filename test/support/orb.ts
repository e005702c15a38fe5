import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import { endChrome, removeLocks, runsOn } from '../../agent/chrome/process.ts';
import { homeAt } from '../../agent/config/home.ts';
import { askAgent } from '../../agent/control/client.ts';
import { readText } from '../../agent/util/files.ts';
import { freePort } from './server.ts';
import { CHROME_ARGS } from './site.ts';

export const COMMAND = resolve('dist/amp-profile.js');

/** Runs the built command with only this environment. `json` is its output, parsed, under `--json`. */
export function runCommand(args, env, input = '') {
  return new Promise((done) => {
    const options = { env: { PATH: process.env.PATH, ...env }, maxBuffer: 2 ** 30 };
    const child = execFile(process.execPath, [COMMAND, ...args], options, (error, stdout, stderr) => {
      const json = args.includes('--json') && stdout ? JSON.parse(stdout) : undefined;
      done({ status: error ? Number(error.code ?? 1) : 0, stdout, stderr, json });
    });
    child.stdin.on('error', () => {}).end(input);
  });
}

/** Polls until `read` gives something truthy, and returns that. */
export async function until(read, what = String(read), timeoutMs = 30_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(15)) {
    const value = await read();
    if (value) return value;
  }
  throw new Error(`Timed out waiting for ${what}`);
}

/** The process ID of an agent's save worker, if it has one. */
export function workerOf(agentPid) {
  const children = readText(`/proc/${agentPid}/task/${agentPid}/children`)?.match(/\d+/g) ?? [];
  return children.map(Number).find((pid) => readText(`/proc/${pid}/cmdline`)?.includes('save-worker'));
}

/** The built agent and its real Chrome, driven as a coding agent would: by the CLI, and by Playwright over CDP. */
export class TestOrb {
  folder = mkdtempSync(join(tmpdir(), 'amp-profile-orb-'));
  home = homeAt(join(this.folder, 'home'));
  agent;
  /** All that its foreground agents have logged. */
  output = '';
  #browser;

  constructor(url, token, port, env = {}) {
    this.cdpUrl = `http://127.0.0.1:${port}`;
    this.env = {
      PATH: process.env.PATH,
      // Chrome builds its font cache anew in every empty home.
      HOME: process.env.HOME,
      XDG_CONFIG_HOME: join(this.folder, 'config'),
      AMP_PROFILE_CHROME: process.env.AMP_PROFILE_CHROME,
      AMP_PROFILE_URL: url,
      AMP_PROFILE_TOKEN: token,
      AMP_PROFILE_HOME: this.home.root,
      AMP_PROFILE_CDP_PORT: String(port),
      AMP_PROFILE_CHROME_ARGS: JSON.stringify(CHROME_ARGS),
      ...env,
    };
  }

  cli(...args) {
    return runCommand(args, this.env);
  }

  /** Like `cli`, but throws unless it succeeds, and returns its JSON. */
  async run(...args) {
    const { status, stderr, json } = await this.cli(...args, '--json');
    if (status !== 0) throw new Error(`amp-profile ${args.join(' ')} failed: ${stderr}`);
    return json;
  }

  /** Undefined while no agent answers. */
  status() {
    return askAgent(this.home, { command: 'status' }).catch(() => undefined);
  }

  /** Starts the agent in the foreground, and returns when Chrome is ready. */
  async start() {
    const agent = spawn(process.execPath, [COMMAND, 'agent'], { env: this.env, stdio: ['ignore', 'ignore', 'pipe'] });
    this.agent = agent;
    agent.stderr.on('data', (data) => {
      this.output += data;
    });
    await until(
      async () => {
        if (agent.exitCode !== null) throw new Error(`The agent ended: ${this.output}`);
        return (await this.status())?.ready;
      },
      'the orb to be ready',
      60_000,
    );
    return this;
  }

  /** Waits for a status with these fields, and returns it. */
  async until(fields) {
    let last;
    const matches = async () => {
      last = await this.status();
      return Object.entries(fields).every(([name, value]) => last?.[name] === value) && last;
    };
    return until(matches, JSON.stringify(fields)).catch((error) =>
      Promise.reject(new Error(`${error.message}: ${JSON.stringify(last)}\n${this.output}`)),
    );
  }

  /** The server has all that this orb has done so far. */
  inStep() {
    return this.until({ ready: true, connected: true, pending: 0 });
  }

  /** Mends its line, and makes it reconnect at once, as on a wake. */
  async arrive() {
    this.line.mend();
    if (!(await this.status()).connected) this.agent.kill('SIGCONT');
    await this.inStep();
  }

  /** The names and values of a host's cookies, and of the local storage of a page on it. */
  async holds(page, host) {
    return { ...(await this.cookieValues(host)), ...(await page.evaluate(() => ({ ...localStorage }))) };
  }

  async killAgent() {
    if (this.agent?.exitCode === null && this.agent.signalCode === null && this.agent.kill('SIGKILL'))
      return once(this.agent, 'exit');
    const pid = (await this.status())?.pid;
    if (pid) process.kill(pid, 'SIGKILL');
    await until(async () => !(await this.status()));
  }

  get chromePid() {
    const handover = `${this.home.chrome}.json`;
    const pid = existsSync(handover) && JSON.parse(readFileSync(handover, 'utf8')).pid;
    return pid && runsOn(pid, this.home.chrome) ? pid : undefined;
  }

  /** `kill -9`. Returns when the agent has brought a new Chrome up. */
  async restartChrome() {
    const { chromePid } = await this.until({ ready: true });
    process.kill(chromePid, 'SIGKILL');
    await until(async () => {
      const status = await this.status();
      return status?.ready && status.chromePid !== chromePid;
    });
    this.#browser = undefined;
  }

  async browser() {
    // A Chrome that has just been replaced may not have been noticed yet.
    const isAlive = await this.#browser
      ?.contexts()[0]
      ?.cookies('https://none.test')
      .catch(() => false);
    if (!isAlive) this.#browser = await chromium.connectOverCDP(this.cdpUrl);
    return this.#browser;
  }

  async context() {
    return (await this.browser()).contexts()[0];
  }

  async open(url) {
    const page = await (await this.context()).newPage();
    await page.goto(url);
    return page;
  }

  /** Loads a page, runs a function in it if one is given, and closes it. */
  async visit(url, script, argument) {
    const page = await this.open(url);
    const result = script && (await page.evaluate(script, argument));
    await page.close();
    return result;
  }

  /** Requests an address from a page of its origin. Unlike a visit, a tab that Chrome restores does not repeat it. */
  async request(url) {
    await this.visit(new URL(url).origin, (url) => fetch(url).then((response) => response.text()), url);
  }

  /** Cookies as Chrome itself describes them, of one host and its subdomains. */
  async cookies(host = '') {
    const session = await (await this.browser()).newBrowserCDPSession();
    const { cookies } = await session.send('Storage.getCookies');
    await session.detach();
    return cookies.filter(({ domain }) => !host || `.${domain}`.endsWith(`.${host}`));
  }

  async cookieValues(host) {
    return Object.fromEntries((await this.cookies(host)).map(({ name, value }) => [name, value]));
  }

  async close() {
    await this.killAgent();
    const { chromePid } = this;
    if (chromePid) await endChrome(chromePid, 0);
    await removeLocks(this.home.chrome);
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** An orb of a new thread, not yet started. `thread` is the body of `POST /v1/threads`; `url` defaults to the client's. */
export async function newOrb(client, thread = {}, { url = client.url, env = {} } = {}) {
  const created = await client.createThread(thread);
  return Object.assign(new TestOrb(url, created.orbToken, await freePort(), env), { thread: created });
}

export async function startOrb(client, thread, options) {
  const orb = await newOrb(client, thread, options);
  return orb.start().catch((error) => orb.close().then(() => Promise.reject(error)));
}
