import pLimit from 'p-limit';
import type { WebSocket } from 'ws';
import { type Caller, requireValidToken } from '../accounts/callers.ts';
import type { Services } from '../services.ts';
import { closeWithError } from './sockets.ts';

/** The periodic check catches an expired token or a lost bus event. */
const RECHECK_MS = 5000;

/**
 * While the socket is open, runs `check` now and whenever the user's data may have changed, one run at a time. Closes
 * the socket with the error if the caller's token is no longer valid or `check` throws (X6).
 */
export function watchAuthorization(
  { store, reportError }: Services,
  socket: WebSocket,
  { tokenId, userId }: Extract<Caller, { userId: string }>,
  check: () => Promise<void>,
): void {
  const serially = pLimit(1);
  /** A run that has not started yet, which serves every later request too. */
  let queued: Promise<void> | undefined;
  const run = async () => {
    queued = undefined;
    if (socket.readyState !== socket.OPEN) return;
    requireValidToken(await store.tables.tokens.byId(tokenId));
    await check();
  };
  const recheck = () => {
    queued ??= serially(() => run().catch((error) => closeWithError(socket, reportError(error))));
    return queued;
  };
  const timer = setInterval(recheck, RECHECK_MS);
  const stop = store.bus.on('owner', (event) => event.userId === userId && recheck());
  socket.once('close', () => {
    clearInterval(timer);
    stop();
  });
  void recheck();
}
