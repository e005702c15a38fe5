import pLimit from 'p-limit';
import type { WebSocket } from 'ws';
import { type Caller, valid } from '../accounts/callers.ts';
import type { Services } from '../services.ts';
import { refuse } from './sockets.ts';

/** Notices a token's expiry, and a hint that was lost. */
const LOOK_AGAIN_MS = 5000;

/**
 * Runs `look` now and whenever the user's things may have changed, one run at a time, for as long as the socket is
 * open. The socket is closed with the reason once the caller's token is no longer good or `look` throws (X6).
 */
export function whileAllowed(
  { store, report }: Services,
  socket: WebSocket,
  { tokenId, userId }: Extract<Caller, { userId: string }>,
  look: () => Promise<void>,
): void {
  const serially = pLimit(1);
  /** A run that has not started yet, which serves every later request too. */
  let queued: Promise<void> | undefined;
  const run = async () => {
    queued = undefined;
    if (socket.readyState !== socket.OPEN) return;
    valid(await store.records.tokens.byId(tokenId));
    await look();
  };
  const again = () => {
    queued ??= serially(() => run().catch((error) => refuse(socket, report(error))));
    return queued;
  };
  const timer = setInterval(again, LOOK_AGAIN_MS);
  const stop = store.bus.on('owner', (event) => event.userId === userId && again());
  socket.once('close', () => {
    clearInterval(timer);
    stop();
  });
  void again();
}
