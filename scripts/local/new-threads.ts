import type { LimitFunction } from 'p-limit';
import * as z from 'zod';
import type { RunningServer } from './child.ts';
import type { LocalOrbs } from './orbs.ts';

const OrbRequest = z.object({ threadId: z.string(), orbToken: z.string().nullable() });

/**
 * Acts as the host: starts an orb for each thread that is created or reset in the web app, and removes the orb of a
 * deleted thread. During shutdown, a new orb is only recorded for the next run.
 */
export function giveNewThreadsOrbs(
  server: RunningServer,
  orbs: LocalOrbs,
  serially: LimitFunction,
  stopping: AbortSignal,
): void {
  server.onMessage((message) => {
    const { threadId, orbToken } = OrbRequest.parse(message);
    const follow = async () => {
      await orbs.replace(threadId, orbToken);
      if (orbToken && !stopping.aborted) console.log(`New orb   ${(await orbs.start(threadId)).cdpUrl}`);
    };
    serially(follow).catch((error: Error) => console.error(error.message));
  });
}
