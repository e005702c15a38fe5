import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Client } from '../../shared/client/index.ts';

const SERVER_COMMAND = resolve('dist/amp-profile-server.js');

/** Below the range from which the system gives out ports, so that nothing takes it while a server restarts. */
export async function freePort(): Promise<number> {
  const probe = createServer().listen(10_000 + Math.floor(Math.random() * 20_000), '127.0.0.1');
  try {
    await once(probe, 'listening');
  } catch {
    return freePort();
  }
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

/** The built server as a process of its own, on loopback, with folders that `close` removes. */
export class TestServer {
  readonly folder = mkdtempSync(join(tmpdir(), 'amp-profile-server-'));
  readonly url: string;
  readonly env: Record<string, string>;
  process?: ChildProcess;
  /** All that it has printed and logged. */
  output = '';
  private users = 0;
  private adminToken?: Promise<string>;

  constructor(
    readonly port: number,
    env: Record<string, string> = {},
  ) {
    this.url = `http://127.0.0.1:${port}`;
    this.env = {
      PATH: process.env.PATH ?? '',
      PORT: String(port),
      AMP_PROFILE_DATA_DIR: join(this.folder, 'data'),
      AMP_PROFILE_KEY_FILE: join(this.folder, 'master.key'),
      ...env,
    };
  }

  get dataDir(): string {
    return this.env.AMP_PROFILE_DATA_DIR;
  }

  /** Also starts it again after `kill` or `stop`, on the same port. `wrapper` is a command to run it under. */
  async start(wrapper: string[] = []): Promise<this> {
    const [command, ...args] = [...wrapper, process.execPath, SERVER_COMMAND, 'serve'];
    const child = spawn(command, args, { env: this.env, stdio: ['ignore', 'pipe', 'pipe'] });
    this.process = child;
    const killOnExit = () => child.kill('SIGKILL');
    process.once('exit', killOnExit);
    child.once('exit', () => process.off('exit', killOnExit));
    const from = this.output.length;
    await new Promise<void>((ready, failed) => {
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (data) => {
          this.output += data;
          if (this.output.includes('Listening on', from)) ready();
        });
      }
      child.once('close', () => failed(new Error(`The server ended: ${this.output.slice(from)}`)));
    });
    return this;
  }

  /** `kill -9`. */
  async kill(): Promise<void> {
    await this.stop('SIGKILL');
  }

  /** Resolves with its exit status. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    const child = this.process;
    if (child && child.exitCode === null && child.signalCode === null) {
      child.kill(signal);
      await once(child, 'close');
    }
    return child?.exitCode ?? null;
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  async close(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** Runs one of the operator's commands on this server's data. */
  command(
    args: string[],
    env: Record<string, string> = {},
  ): Promise<{ status: number; stdout: string; stderr: string }> {
    return new Promise((done) => {
      execFile(process.execPath, [SERVER_COMMAND, ...args], { env: { ...this.env, ...env } }, (error, stdout, stderr) =>
        done({ status: error ? Number(error.code ?? 1) : 0, stdout, stderr }),
      );
    });
  }

  client(token: string): Client {
    return new Client({ url: this.url, token });
  }

  admin(): Promise<string> {
    this.adminToken ??= this.command(['admin-token']).then(({ stdout }) => stdout.trim());
    return this.adminToken;
  }

  /** Make profiles and threads with `client.createProfile({ name })` and `client.createThread({ profile })`. */
  async addUser(name = `user-${this.port}-${++this.users}`) {
    const user = await this.client(await this.admin()).createUser(name);
    return { ...user, client: this.client(user.token) };
  }
}

export async function startServer(env: Record<string, string> = {}): Promise<TestServer> {
  return new TestServer(await freePort(), env).start();
}

/** They share a key and a folder of chunks, and both start on the database at once. */
export async function startTwoNodes(databaseUrl) {
  const first = new TestServer(await freePort(), { DATABASE_URL: databaseUrl });
  const port = await freePort();
  const nodes = [first, new TestServer(port, { ...first.env, PORT: `${port}` })];
  await Promise.all(nodes.map((node) => node.start()));
  return nodes;
}
