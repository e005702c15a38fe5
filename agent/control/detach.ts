import { spawn } from 'node:child_process';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { assertLinux, type Home } from '../config/home.ts';
import { Failure } from '../util/failure.ts';
import { askAgent } from './client.ts';
import type { AnswerTo, Request } from './requests.ts';

/** What a detached agent tells the command that started it. */
export type Greeting = { listening: true } | { error: { code: string; message: string } };

const RIVAL_POLL_MS = 50;
const RIVAL_ATTEMPTS = 400;

/**
 * Asks the agent, and starts it first if it is not running. A new agent starts no Chrome before this request, so that
 * `use` does not start one only to replace it.
 */
export async function askOrStartAgent<R extends Request>(
  home: Home,
  request: R,
  onProgress?: (text: string) => void,
  env = process.env,
): Promise<AnswerTo<R>> {
  assertLinux();
  for (let attempt = 0; attempt < RIVAL_ATTEMPTS; attempt++) {
    const status = await askAgent(home, request, onProgress);
    if (status) return status;

    mkdirSync(home.root, { recursive: true, mode: 0o700 });
    const logFile = openSync(home.log, 'a', 0o600);
    const command = fileURLToPath(new URL('amp-profile.js', import.meta.url));
    const agent = spawn(process.execPath, [command, 'agent', '--await-command'], {
      detached: true,
      env: { ...env, AMP_PROFILE_HOME: home.root },
      stdio: ['ignore', logFile, logFile, 'ipc'],
    });
    closeSync(logFile);
    try {
      const greeting = await new Promise<Greeting | undefined>((resolve) =>
        agent.once('message', resolve).once('disconnect', () => resolve(undefined)),
      );
      if (!greeting) throw new Failure(`The agent ended as it started; see ${home.log}.`);
      const answer = 'listening' in greeting && (await askAgent(home, request, onProgress));
      if (answer) return answer;
      if ('error' in greeting && greeting.error.code !== 'already_running')
        throw new Failure(greeting.error.message, greeting.error.code);
      // Another command is starting an agent in this home, or one is just stopping.
      await sleep(RIVAL_POLL_MS);
    } finally {
      if (agent.connected) agent.disconnect();
      agent.unref();
    }
  }
  throw new Failure(`An agent holds ${home.root} but does not answer; end its process, then try again.`);
}
