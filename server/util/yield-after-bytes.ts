import { setImmediate } from 'node:timers/promises';

/** Hashed or encrypted in about half a millisecond. */
const BYTES_PER_TURN = 2 ** 19;

let left = BYTES_PER_TURN;
let nextTurn: Promise<void> | undefined;

/**
 * Call before working on this many bytes of a chunk or of records. All transfers share one allowance for each turn of the event loop,
 * so that a sign-in waits no longer however many there are.
 */
export async function yieldAfterBytes(bytes: number): Promise<void> {
  while (left <= 0) {
    nextTurn ??= setImmediate().then(() => {
      [left, nextTurn] = [BYTES_PER_TURN, undefined];
    });
    await nextTurn;
  }
  left -= bytes;
}
