import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import pLimit from 'p-limit';
import { failureOf, interrupted, type Job, type Order, type Overseer, type Report } from './messages.ts';

const WORKER = fileURLToPath(new URL('save-worker.js', import.meta.url));

/** Starting the worker takes several times as long as a small save, so it stays for the next job until it is ended. */
export class WorkerProcess {
  private child?: ChildProcess;
  /** The worker knows an answer only by its place in the order. */
  private readonly answers = pLimit(1);

  constructor(private readonly overseer: Overseer) {}

  /** One job at a time. */
  async run(job: Job): Promise<void> {
    if (!this.child?.connected) this.child = this.start();
    const { child } = this;
    const end = await new Promise<Extract<Report, { type: 'done' | 'failed' }> | undefined>((resolve) => {
      const onEnd = () => resolve(undefined);
      child.removeAllListeners('message').removeAllListeners('disconnect').on('disconnect', onEnd);
      const send = (order: Order) => child.send(order, (error) => error && onEnd());
      const answer = async (site: string) => send({ liveStorageKeys: await this.overseer.liveStorageKeys(site) });
      child.on('message', (report: Report) => {
        if (report.type === 'progress') this.overseer.onProgress(report.progress);
        else if (report.type === 'live-keys') this.answers(() => answer(report.site)).catch(onEnd);
        else resolve(report);
      });
      send(job);
    });
    // After a failure, requests of that job may still be under way.
    if (end?.type !== 'done' || end.isTooLarge) await this.end();
    if (end?.type !== 'done') throw end ? failureOf(end) : interrupted(job.task.type);
  }

  /** Returns when the process is gone. */
  async end(): Promise<void> {
    const { child } = this;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  private start(): ChildProcess {
    const child = fork(WORKER, { execArgv: [], stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
    return child.on('error', () => {}).on('exit', () => child.connected && child.disconnect());
  }
}
