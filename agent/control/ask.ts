import { setTimeout as sleep } from 'node:timers/promises';
import type { AskedSignIn } from '../../shared/protocol/requests.ts';
import { homeFrom } from '../config/home.ts';
import { describeError } from '../util/failure.ts';
import { within } from '../util/waiting.ts';
import { askOrStartAgent } from './detach.ts';

const RETRY_MS = 500;

export type Outcome = 'signed_in' | 'done' | 'declined' | 'timeout';

export const OUTCOME_SENTENCES: Record<Outcome, string> = {
  signed_in: 'The profile is signed in; reload the page and go on.',
  done: 'The owner says that it is done; reload the page and go on.',
  declined: 'The owner declined; go on without this site, and do not ask again.',
  timeout: 'The owner has not answered yet; the request stays open for a day, so ask again to go on waiting.',
};

export function requestSignIn(url: string, reason: string | undefined): Promise<AskedSignIn> {
  return askOrStartAgent(homeFrom(process.env), { command: 'ask', url, reason });
}

/** A person may take a long time, so a server that restarts meanwhile is waited for. */
export async function outcomeOf({ id, state }: AskedSignIn, url: string, timeoutMs: number): Promise<Outcome> {
  const deadline = Date.now() + timeoutMs;
  // A request that has ended is still asked for once, since that waits for Chrome to have the sign-in.
  for (let isFirst = state !== 'open'; isFirst || Date.now() < deadline; isFirst = false) {
    const waiting = askOrStartAgent(homeFrom(process.env), { command: 'await-answer', id, url }).catch((error) => {
      if (describeError(error).code !== 'unavailable') throw error;
      return sleep(RETRY_MS, undefined);
    });
    const asked = await (isFirst ? waiting : within(deadline - Date.now(), waiting));
    if (asked && asked.state !== 'open') return asked.state;
  }
  return 'timeout';
}
