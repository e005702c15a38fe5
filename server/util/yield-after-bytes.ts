import { setImmediate } from 'node:timers/promises';

/** This much can be hashed or encrypted in about half a millisecond. */
const BYTES_PER_TURN = 2 ** 19;

let left = BYTES_PER_TURN;
let nextTurn: Promise<void> | undefined;

/**
 * Call before processing this many bytes. All transfers share one budget per turn of the event loop and wait for the
 * next turn when it is spent, so the latency of live sync does not grow with their number.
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
