import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

export type Program = 'amp-profile' | 'amp-profile-server';

const pathOf = (program: Program) => fileURLToPath(new URL(`${program}.js`, import.meta.url));

/**
 * Runs one of the two programs with --json, and returns its parsed output. The child has its own process group, so that
 * Ctrl-C does not interrupt it while an agent is half started.
 */
export async function runJson(program: Program, args: string[], env: NodeJS.ProcessEnv): Promise<unknown> {
  const child = spawn(process.execPath, [pathOf(program), ...args, '--json'], {
    env,
    detached: true,
    windowsHide: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  if (status !== 0) throw new Error(stderr.trim() || `${program} ${args[0]} was cut off; run "npm start" again.`);
  return JSON.parse(stdout);
}

/**
 * Kills a detached process if this process dies: a watchdog shell waits for its standard input to close. Returns a
 * function that cancels the watchdog.
 */
export function killWithParent(pid: number | undefined): () => void {
  const watchdog = spawn('sh', ['-c', `read line; kill ${pid}`], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  return () => watchdog.kill('SIGKILL');
}

export interface RunningServer {
  url: string;
  ended: Promise<unknown>;
  onMessage(listener: (message: unknown) => void): void;
  stop(): Promise<void>;
}

/** The server has a process group of its own, so that Ctrl-C leaves it up until the orbs have saved. */
export async function startServer(env: NodeJS.ProcessEnv): Promise<RunningServer> {
  const child: ChildProcess = spawn(process.execPath, [pathOf('amp-profile-server'), 'serve', '--parent-runs-orbs'], {
    env: { LOG_LEVEL: 'warn', ...env },
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
  });
  const ended = once(child, 'exit').finally(killWithParent(child.pid));
  const url = await new Promise<string>((resolve, reject) => {
    child.stdout?.on('data', (data) => {
      const address = /Listening on (\S+)/.exec(String(data))?.[1];
      address ? resolve(address) : process.stdout.write(data);
    });
    ended.then(() => reject(new Error('The server did not start.')));
  });
  const stop = async () => {
    child.kill('SIGTERM');
    await ended;
  };
  return { url, ended, stop, onMessage: (listener) => child.on('message', listener) };
}
