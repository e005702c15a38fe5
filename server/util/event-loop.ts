// Two points in the event loop at which batched work can run.

let turnEnded: Promise<void> | undefined;

/** Resolves after the event loop has read all ready sockets. All waiters share one promise, so they resume together. */
export function endOfTurn(): Promise<void> {
  turnEnded ??= new Promise((resolve) =>
    setImmediate(() => {
      turnEnded = undefined;
      resolve();
    }),
  );
  return turnEnded;
}

/** Resolves after all pending promise callbacks have run, and before any I/O. */
export function endOfTick(): Promise<void> {
  return new Promise(process.nextTick);
}
