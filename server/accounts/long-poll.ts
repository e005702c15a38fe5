import type { Bus } from '../store/cluster/bus.ts';

/** Shorter than the idle time-out of any usual proxy. */
const WAIT_MS = 20_000;

/** Reads again after each change to a user's data, until the result is final, the time is up or `stop` fires. */
export async function longPoll<T>(
  bus: Bus,
  userId: string,
  stop: AbortSignal | undefined,
  read: () => Promise<T>,
  isFinal: (result: T) => boolean,
): Promise<T> {
  if (!stop) return read();
  let [isOver, woken] = [stop.aborted, Promise.withResolvers<void>()];
  const giveUp = () => {
    isOver = true;
    woken.resolve();
  };
  const timer = setTimeout(giveUp, WAIT_MS);
  stop.addEventListener('abort', giveUp);
  const stopListening = bus.on('owner', (event) => event.userId === userId && woken.resolve());
  try {
    for (;;) {
      const result = await read();
      if (isOver || isFinal(result)) return result;
      await woken.promise;
      woken = Promise.withResolvers();
    }
  } finally {
    clearTimeout(timer);
    stopListening();
    stop.removeEventListener('abort', giveUp);
  }
}
