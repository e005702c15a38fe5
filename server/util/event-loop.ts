// Two moments of the event loop at which work that has gathered can be done together.

let turnEnded: Promise<void> | undefined;

/** When the sockets that are ready have been read. All who wait for it go on in the same tick. */
export function endOfTurn(): Promise<void> {
  turnEnded ??= new Promise((resolve) =>
    setImmediate(() => {
      turnEnded = undefined;
      resolve();
    }),
  );
  return turnEnded;
}

/** When every promise that can go on without I/O has done so. */
export function endOfTick(): Promise<void> {
  return new Promise(process.nextTick);
}
