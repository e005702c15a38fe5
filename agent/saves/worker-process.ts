import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { failureOf, interrupted, type Job, type Progress, type Report } from './job.ts';

const WORKER = fileURLToPath(new URL('save-worker.js', import.meta.url));
/** A worker that a large job has left with more than this is not kept. */
const MAX_RESTING_BYTES = 100 * 2 ** 20;

/** Starting the worker takes several times as long as a small save, so it stays for the next job until it is ended. */
export class WorkerProcess {
  private child?: ChildProcess;

  constructor(private readonly onProgress: (progress: Progress) => void) {}

  /** One job at a time. Returns the files that it wrote into Chrome's folder. */
  async run(job: Job): Promise<string[]> {
    if (!this.child?.connected) this.child = this.start();
    const { child } = this;
    const end = await new Promise<Exclude<Report, { type: 'progress' }> | undefined>((resolve) => {
      const onEnd = () => resolve(undefined);
      child.removeAllListeners('message').removeAllListeners('disconnect').on('disconnect', onEnd);
      child.on('message', (report: Report) =>
        report.type === 'progress' ? this.onProgress(report.progress) : resolve(report),
      );
      child.send(job, (error) => error && onEnd());
    });
    // After a failure, requests of that job may still be under way.
    if (end?.type !== 'done' || end.residentBytes > MAX_RESTING_BYTES) await this.end();
    if (end?.type === 'done') return end.written;
    throw end ? failureOf(end) : interrupted(job.task.type);
  }

  /** Returns when the process is gone. */
  async end(): Promise<void> {
    const { child } = this;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  private start(): ChildProcess {
    const child = fork(WORKER, { execArgv: ['--max-semi-space-size=2'], stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
    return child.on('error', () => {}).on('exit', () => child.connected && child.disconnect());
  }
}
