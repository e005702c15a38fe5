import * as z from 'zod';
import type { RunningServer } from './child.ts';
import type { LocalOrbs } from './orbs.ts';

const Offer = z.object({ threadId: z.string(), orbToken: z.string().nullable() });

/** Plays the host: a thread that is made or reset in the web app gets an orb, and a deleted one loses it. */
export function giveNewThreadsOrbs(server: RunningServer, orbs: LocalOrbs): void {
  let last: Promise<unknown> = Promise.resolve();
  server.onMessage((message) => {
    const { threadId, orbToken } = Offer.parse(message);
    const follow = async () => {
      await orbs.remove(threadId);
      if (orbToken) console.log(`New orb   ${(await orbs.start(threadId, orbToken)).cdpUrl}`);
    };
    last = last.then(follow).catch((error: Error) => console.error(error.message));
  });
}
