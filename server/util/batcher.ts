interface Waiting<Job, Result> {
  job: Job;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Group commit: jobs collect until `gather` resolves, and all that arrive during a run share the next run. */
export class Batcher<Job, Result> {
  private waiting: Waiting<Job, Result>[] = [];
  private running?: Promise<void>;

  /** `run` returns a function that gives each job's result. */
  constructor(
    private readonly gather: () => Promise<void>,
    private readonly run: (jobs: Job[]) => Promise<(job: Job) => Result>,
  ) {}

  add(job: Job): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ job, resolve, reject });
      this.running ??= this.drain();
    });
  }

  async idle(): Promise<void> {
    await this.running;
  }

  private async drain(): Promise<void> {
    while (this.waiting.length > 0) {
      await this.gather();
      const batch = this.waiting;
      this.waiting = [];
      try {
        const resultOf = await this.run(batch.map(({ job }) => job));
        for (const { job, resolve } of batch) resolve(resultOf(job));
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.running = undefined;
  }
}
