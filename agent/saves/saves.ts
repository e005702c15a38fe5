import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Failure } from '../failure.ts';
import { Turns } from '../waiting.ts';
import { folderDigest } from './folder-digest.ts';
import { type Engine, isAtLeast, type Job, type Progress, type Report, type SaveSetup, type Task } from './job.ts';
import { SaveApi, ServerAway } from './save-api.ts';
import { EMPTY_SUMMARY, readSummary, type Summary, writeSummary } from './summary.ts';

const WORKER = fileURLToPath(new URL('save-worker.js', import.meta.url));
/** How long a Chrome that has its data waits for a silent server before it starts without news. */
const BRIEF_SILENCE_MS = 3000;

type Run = (task: Task) => Promise<void>;

export interface SaveSurroundings {
  /** Asked for at the start of each run, since the thread's settings change. */
  setup(): SaveSetup;
  /** The major version of the Chrome that would start now. */
  chromeVersion(): Promise<number>;
  chromePid(): number | undefined;
  onProgress(progress: Progress): void;
}

/** One profile's saves in this orb. One thing runs at a time, in a process of its own, and only if it has work. */
export class Saves {
  private readonly turns = new Turns();
  private readonly workers = new Set<ChildProcess>();
  /** Rises with each interruption, which also ends what was waiting for its turn. */
  private era = 0;

  constructor(private readonly around: SaveSurroundings) {}

  /** Before every start of Chrome. It fails only if the folder is not fit for this Chrome to start with. */
  async restore(): Promise<void> {
    // Chrome, and with it live sync, must not wait for a save. The next one finds the same changes.
    await this.interrupt();
    await this.inTurn((setup, run) => {
      const summary = readSummary(setup.stateFolder);
      return summary ? this.restoreAgain(setup, summary, run) : this.restoreFirst(setup, run);
    });
  }

  /** Returns when the server has everything that it will take; the summary names the rest. Chrome may be running. */
  save(): Promise<void> {
    return this.inTurn(async (setup, run) => {
      const summary = readSummary(setup.stateFolder);
      // L5: a folder that was never restored has nothing to say.
      if (setup.readOnly || !summary) return;
      const digest = await folderDigest(setup.chromeFolder);
      if (digest !== summary.digest) await run({ type: 'save', chromePid: this.around.chromePid(), digest });
    });
  }

  /** Afterwards, nothing that was asked for before writes to the folder. */
  async interrupt(): Promise<void> {
    this.era++;
    await Promise.all([...this.workers].map((worker) => worker.kill('SIGKILL') && once(worker, 'exit')));
    await this.turns.take(async () => {});
  }

  private async restoreFirst(setup: SaveSetup, run: Run): Promise<void> {
    const isNew = !existsSync(setup.chromeFolder);
    const { revision } = await new SaveApi(setup).head();
    if (revision !== '') await run({ type: 'restore', engine: await this.engineFor(setup), isServerAway: false });
    const digest = isNew ? await folderDigest(setup.chromeFolder) : null;
    writeSummary(setup.stateFolder, { ...(readSummary(setup.stateFolder) ?? EMPTY_SUMMARY), digest });
  }

  private async restoreAgain(setup: SaveSetup, summary: Summary, run: Run): Promise<void> {
    const unlessAway = (error: unknown) => (error instanceof ServerAway ? undefined : Promise.reject(error));
    const [engine, head, digest] = await Promise.all([
      this.engineFor(setup),
      new SaveApi(setup).head(BRIEF_SILENCE_MS).catch(unlessAway),
      folderDigest(setup.chromeFolder),
    ]);
    const last = summary.engine ?? engine;
    const hasNews = head && (head.revision !== summary.revision || summary.problems.length > 0);
    if (!hasNews && digest === summary.digest && isAtLeast(engine, last) && isAtLeast(last, engine)) return;
    const restoring = run({ type: 'restore', engine, isServerAway: !head });
    // A lesser Chrome must not start on data that could not be saved and taken away from it.
    await (isAtLeast(engine, last) ? restoring.catch(unlessAway) : restoring);
  }

  private async engineFor({ formats }: SaveSetup): Promise<Engine> {
    return { chrome: await this.around.chromeVersion(), formats };
  }

  private inTurn(work: (setup: SaveSetup, run: Run) => Promise<void>): Promise<void> {
    const { era } = this;
    return this.turns.take(async () => {
      const setup = this.around.setup();
      await work(setup, (task) => (era === this.era ? this.run({ setup, task }) : Promise.reject(interrupted(task))));
    });
  }

  private run(job: Job): Promise<void> {
    return new Promise((resolve, reject) => {
      const worker = fork(WORKER, { execArgv: [], stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
      this.workers.add(worker);
      worker.on('error', reject).on('exit', () => this.workers.delete(worker));
      worker.on('disconnect', () => reject(interrupted(job.task)));
      worker.on('message', (report: Report) => {
        if (report.type === 'progress') this.around.onProgress(report.progress);
        else if (report.type === 'done') resolve();
        else reject(report.isServerAway ? new ServerAway(report.message) : new Failure(report.message));
      });
      worker.send(job);
    });
  }
}

const interrupted = ({ type }: Task) => new Failure(`The ${type} was interrupted; try again.`);
