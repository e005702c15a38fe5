import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { readlink, rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure, unlessGone } from '../util/failure.ts';
import { signalChrome } from '../util/signal.ts';
import { findChrome } from './find.ts';
import { type ChromeSettings, chromeFlags } from './flags.ts';
import { assertPortIsFree, isOnPort, portTaken } from './ports.ts';

const START_TIMEOUT_MS = 60_000;
const EXIT_POLL_MS = 5;

function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch (error) {
    return unlessGone(error) ?? '';
  }
}

/** A process ID alone proves nothing: it may have been reused, or have come with a copy of another orb's folder. */
export function runsOn(pid: number, userDataDir: string): boolean {
  return readProc(pid, 'cmdline').replaceAll('\0', ' ').includes(`--user-data-dir=${userDataDir} `);
}

function isAliveIn(group: number, pid: string): boolean {
  const [state, , itsGroup] = readProc(pid, 'stat')
    .replace(/^.*\) /s, '')
    .split(' ');
  return Number(itsGroup) === group && state !== 'Z';
}

/** Returns once no process of this Chrome has a file open. What is left after `graceMs` is killed. */
export async function endChrome(pid: number, graceMs: number): Promise<void> {
  const killAt = Date.now() + graceMs;
  let alive = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  for (;;) {
    alive = alive.filter((member) => isAliveIn(pid, member));
    if (alive.length === 0) return signalChrome(pid, 'SIGKILL');
    if (Date.now() >= killAt) signalChrome(pid, 'SIGKILL');
    // An adopted Chrome is not our child, so there is no event for its end.
    await sleep(EXIT_POLL_MS);
  }
}

/** Removes what a killed Chrome, or one on another machine, left to keep others out of its folder. */
export async function removeLocks(userDataDir: string): Promise<void> {
  const socketFolder = dirname(await readlink(join(userDataDir, 'SingletonSocket')).catch(() => ''));
  const locks = ['SingletonLock', 'SingletonCookie', 'SingletonSocket'].map((name) => join(userDataDir, name));
  await Promise.all(locks.map((path) => rm(path, { force: true })));
  // A copy of a running orb's folder points at that orb's socket, which is not ours to remove.
  if (
    /^\.?(org\.chromium|com\.google)\./.test(basename(socketFolder)) &&
    !readProc('net', 'unix').includes(socketFolder)
  ) {
    await rm(socketFolder, { recursive: true, force: true }).catch(() => {});
  }
}

/** Starts a Chrome that outlives this process. `endpoint` is its DevTools address, which is new for every start. */
export async function spawnChrome(userDataDir: string, settings: ChromeSettings) {
  const program = findChrome(settings.program);
  await Promise.all([assertPortIsFree(settings.cdpPort), removeLocks(userDataDir)]);
  const { AMP_PROFILE_TOKEN: _, ...env } = process.env;
  // Crash dumps hold cookies, so they go where a wipe reaches them.
  env.BREAKPAD_DUMP_LOCATION = join(userDataDir, 'Crash Reports');
  // With no locale, Chrome cannot open a path that is not ASCII.
  if (!env.LANG) env.LC_CTYPE ||= 'C.UTF-8';
  const child = spawn(program, chromeFlags(userDataDir, settings), {
    detached: true,
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const failure = (cause: string) =>
    new Failure(`${program} ${cause}; check AMP_PROFILE_CHROME and AMP_PROFILE_CHROME_ARGS.`);
  await once(child, 'spawn').catch((error: NodeJS.ErrnoException) =>
    Promise.reject(failure(`could not be run (${error.code})`)),
  );
  child.unref();

  const endpoint = new Promise<string>((resolve, reject) => {
    const timer = setTimeout(() => reject(failure('did not open its DevTools port')), START_TIMEOUT_MS);
    let output = '';
    const read = (chunk: Buffer) => {
      output += chunk;
      const address = /DevTools listening on (\S+)\s/.exec(output)?.[1];
      if (!address && !output.includes('Cannot start http server for devtools')) return;
      clearTimeout(timer);
      // From here on Chrome's output can name sites, so it is dropped.
      (child.stderr.off('data', read).resume() as Socket).unref();
      if (address && isOnPort(address, settings.cdpPort)) resolve(address);
      else if (address && new URL(address).hostname !== '[::1]')
        reject(failure('opened another DevTools port than AMP_PROFILE_CDP_PORT'));
      else reject(portTaken(settings.cdpPort));
    };
    child.stderr.on('data', read);
    child.once('exit', (code, signal) => {
      clearTimeout(timer);
      const noSandbox = /sandbox/i.test(output);
      reject(
        noSandbox
          ? new Failure(
              'Chrome cannot set up its sandbox here; allow user namespaces, or put "--no-sandbox" in AMP_PROFILE_CHROME_ARGS.',
            )
          : failure(`ended at its start (${signal ?? `status ${code}`})`),
      );
    });
  });
  return { pid: child.pid as number, endpoint };
}
