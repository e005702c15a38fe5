import { chmodSync, mkdirSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { claimPort } from '../chrome/ports.ts';
import type { Home } from '../config/home.ts';
import { establishIdentity } from '../config/identity.ts';
import { settingsFrom } from '../config/settings.ts';
import type { Greeting } from '../control/detach.ts';
import { serveControl } from '../control/server.ts';
import { QUEUE_LOST } from '../control/status.ts';
import { describeError, Failure } from '../util/failure.ts';
import { log } from '../util/log.ts';
import { Commands } from './commands.ts';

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

interface DaemonOptions {
  awaitsCommand: boolean;
  title: string;
}

const greet = (greeting: Greeting) => process.connected && process.send?.(greeting);

async function serve({ awaitsCommand, title }: DaemonOptions): Promise<void> {
  process.umask(0o077);
  const settings = settingsFrom(process.env);
  const held = lock(settings.home);
  const port = await claimPort(settings.chrome.cdpPort);
  const commands = new Commands(settings, await establishIdentity(settings.home, process.env));
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => commands.stop());
  const control = await serveControl(settings.home.root, (request, onProgress) =>
    commands.handle(request, onProgress).catch(async (error) => {
      // Reply only after stopping, so that the user's next command starts a new agent.
      if (commands.hasFailed) await commands.ended;
      throw error;
    }),
  );
  greet({ listening: true });
  void commands.setTitle(title);
  // The command that started this agent may choose another profile, so Chrome waits for it.
  if (awaitsCommand && process.connected) process.once('disconnect', () => commands.start());
  else commands.start();

  try {
    const { error } = await commands.ended;
    if (error) throw error;
    if (commands.status.isQueueInMemory) throw new Failure(QUEUE_LOST);
  } finally {
    control.close();
    port.close();
    held.close();
    // Lets the last replies out.
    await nextTurn();
  }
}

/** Runs the agent until it is told to stop. */
export async function runDaemon(options: DaemonOptions): Promise<void> {
  // Node would print the error whole, and its message can quote a site or a value. The next agent adopts Chrome.
  process.on('uncaughtException', (error) => {
    log('The agent failed.', error);
    process.exit(1);
  });
  await serve(options).catch((error) => {
    greet({ error: describeError(error) });
    throw error;
  });
}
