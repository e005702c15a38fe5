/** Resolves to undefined if the work takes longer. The work itself goes on. */
export function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Lets code wait for a condition on some state, which is tested whenever that state's owner calls `changed`. */
export class Conditions {
  private readonly waiting = new Set<() => void>();

  changed(): void {
    for (const test of [...this.waiting]) test();
  }

  /** False if the time ran out first. */
  until(holds: () => boolean, ms: number): Promise<boolean> {
    if (holds()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const end = (result: boolean) => {
        clearTimeout(timer);
        this.waiting.delete(test);
        resolve(result);
      };
      const test = () => holds() && end(true);
      const timer = setTimeout(() => end(holds()), ms);
      this.waiting.add(test);
    });
  }
}
