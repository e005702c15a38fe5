import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { SaveCallbacks } from '../save/context.ts';
import { decodeFailure, type FromWorker, interrupted, type Job, type JobResult, type ToWorker } from './messages.ts';

const SCRIPT = fileURLToPath(new URL('save-worker.js', import.meta.url));
/** A worker that a large job has left with more memory than this is not kept. */
const MAX_IDLE_BYTES = 200 * 2 ** 20;

/** The agent's handle on the worker. Starting one takes longer than a small save, so it stays for the next job. */
export class WorkerProcess {
  private child?: ChildProcess;
  /** Started ahead of a restore. It has had no job, so `kill` can leave it alone. It ends with the agent at the latest. */
  private spare?: ChildProcess;

  constructor(private readonly callbacks: SaveCallbacks) {}

  prestart(): void {
    if (!this.spare?.connected) this.spare = start();
  }

  /** The caller runs one job at a time. */
  async run(job: Job): Promise<void> {
    if (!this.child?.connected) [this.child, this.spare] = [this.spare?.connected ? this.spare : start(), undefined];
    const { child, callbacks } = this;
    const result = await new Promise<JobResult | undefined>((resolve) => {
      const onGone = () => resolve(undefined);
      const send = (message: ToWorker) => child.send(message, (error) => error && onGone());
      child.removeAllListeners('message').removeAllListeners('disconnect').on('disconnect', onGone);
      child.on('message', (message: FromWorker) => {
        if (message.type === 'progress') callbacks.onProgress(message.progress);
        else if (message.type !== 'live-keys') resolve(message);
        else {
          const answer = (storageKeys: string[]) => send({ type: 'live-keys', id: message.id, storageKeys });
          callbacks.liveStorageKeys(message.site).then(answer, onGone);
        }
      });
      send(job);
    });
    // After a failure, the job may still have requests under way.
    if (result?.type !== 'done' || result.residentBytes > MAX_IDLE_BYTES) await this.kill();
    if (result?.type !== 'done') throw result ? decodeFailure(result) : interrupted(job);
  }

  /** Returns when the process that ran the last job is gone. */
  async kill(): Promise<void> {
    const { child } = this;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  /** Frees the memory of both processes. */
  async release(): Promise<void> {
    this.spare?.kill('SIGKILL');
    this.spare = undefined;
    await this.kill();
  }
}

function start(): ChildProcess {
  const child = fork(SCRIPT, { execArgv: [], stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
  return child.on('error', () => {}).on('exit', () => child.connected && child.disconnect());
}
