import { chmodSync, mkdirSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import Database from 'better-sqlite3';
import pLimit from 'p-limit';
import { claimPort } from '../chrome/ports.ts';
import type { Home } from '../config/home.ts';
import { establishIdentity, isNewToken } from '../config/identity.ts';
import { settingsFrom } from '../config/settings.ts';
import type { Greeting } from '../control/detach.ts';
import type { Request } from '../control/requests.ts';
import { type Handler, serveControl } from '../control/server.ts';
import { QUEUE_LOST, type Status } from '../control/status.ts';
import { describeError, Failure } from '../util/failure.ts';
import { writeJsonFile } from '../util/json-file.ts';
import { log } from '../util/log.ts';
import { within } from '../util/waiting.ts';
import { choose } from './choose.ts';
import { flushAndSave } from './flush.ts';
import { liveStatus } from './live-status.ts';
import { Orb } from './orb.ts';
import { prepareNewToken } from './replace-token.ts';

const SETTLE_MS = 500;

/** Node has no file locks of its own. SQLite's end with the process, however it ends. */
function lock(home: Home): Database.Database {
  mkdirSync(home.root, { recursive: true });
  chmodSync(home.root, 0o700);
  const held = new Database(home.lock, { timeout: 0 });
  try {
    return held.exec('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE');
  } catch {
    throw new Failure(
      `An agent already runs in ${home.root}; stop it with "amp-profile stop", or set another AMP_PROFILE_HOME.`,
      'already_running',
    );
  }
}

const greet = (greeting: Greeting) => process.connected && process.send?.(greeting);

async function serve(awaitsCommand: boolean): Promise<void> {
  process.umask(0o077);
  const settings = settingsFrom(process.env);
  const held = lock(settings.home);
  const port = await claimPort(settings.chrome.cdpPort);
  let orb = new Orb(settings, await establishIdentity(settings.home, process.env));
  let adopted = orb.adopt();

  let isEnding = false;
  let requestStop = () => {};
  const stopRequested = new Promise<void>((resolve) => {
    requestStop = resolve;
  });
  const stopped = stopRequested.then(() => {
    isEnding = true;
    return orb.stop();
  });
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, requestStop);

  const choices = pLimit(1);
  /** The process stays, since a supervisor may be watching it. */
  const takeNewToken = async (request: Extract<Request, { command: 'ready' | 'choose' }>) => {
    const { service = {} } = request;
    const isNew = () => !isEnding && isNewToken(orb.uplink.identity, service.token);
    if (!isNew()) return;
    await choices(async () => {
      await adopted;
      if (!isNew()) return;
      const identity = await prepareNewToken(orb, service, 'discard' in request && request.discard);
      await orb.stop();
      if (isEnding) return;
      orb = new Orb(settings, identity);
      adopted = orb.adopt();
      writeJsonFile(settings.home.identity, identity);
      log('Took a new token.');
    });
  };
  const answer = async (request: Request): Promise<Status> => {
    if (request.command === 'stop') {
      requestStop();
      await stopped;
      return { ...liveStatus(orb), running: false, connected: false };
    }
    // So that `pending` counts a write that was made a moment ago.
    if (request.command === 'status' && orb.browser) await within(SETTLE_MS, orb.browser.settle());
    if (request.command === 'ready') await orb.converge();
    if (request.command === 'choose') {
      await choices(async () => {
        await adopted;
        const { browser } = orb;
        await choose(orb, request);
        // A Chrome that has just been started with another profile has nothing to bring back.
        if ((browser && browser === orb.browser) || orb.holding?.replica.clearedSites.length) await orb.rejoin();
      });
    }
    if (orb.isStopping && (request.command === 'ready' || request.command === 'choose'))
      throw new Failure('The agent was stopped before Chrome was ready; run the command again.');
    if (request.command === 'save') await flushAndSave(orb);
    return liveStatus(orb);
  };
  const handle: Handler = async (request, onProgress) => {
    const before = orb;
    if (request.command === 'ready' || request.command === 'choose') await takeNewToken(request);
    const { listeners } = orb.saving;
    listeners.add(onProgress);
    return answer(request).finally(() => {
      listeners.delete(onProgress);
      // Even if its choice was refused, an orb with a new token must get its Chrome back.
      if (orb !== before) orb.converge().catch(() => {});
    });
  };
  const control = await serveControl(settings.home.root, handle);
  greet({ listening: true });

  try {
    const commandEnded = new Promise((resolve) =>
      awaitsCommand && process.connected ? process.once('disconnect', resolve) : resolve(undefined),
    );
    // An agent that cannot bring up its first Chrome ends and says why. Later failures are retried.
    await Promise.race([stopRequested, Promise.all([adopted, commandEnded]).then(() => orb.converge())]);
    await stopRequested;
    await stopped;
    if (liveStatus(orb).isQueueInMemory) throw new Failure(QUEUE_LOST);
  } finally {
    requestStop();
    await stopped;
    control.close();
    port.close();
    held.close();
    // Lets the last replies out.
    await nextTurn();
  }
}

/** Runs the agent until it is told to stop. */
export async function runDaemon({ awaitsCommand }: { awaitsCommand: boolean }): Promise<void> {
  // Node would print the error whole, and its message can quote a site or a value. The next agent adopts Chrome.
  process.on('uncaughtException', (error) => {
    log(`The agent failed at ${error.stack?.match(/^ +at (.*)$/m)?.[1]}.`, error);
    process.exit(1);
  });
  await serve(awaitsCommand).catch((error) => {
    greet({ error: describeError(error) });
    throw error;
  });
}
