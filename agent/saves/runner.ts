import { existsSync } from 'node:fs';
import pLimit from 'p-limit';
import { flushFiles } from '../chrome-files/flush.ts';
import { folderDigest, siteFiles } from './save/folder-digest.ts';
import { SaveState } from './state/save-state.ts';
import { isDowngrade, type SaveSetup } from './state/setup.ts';
import { isServerAway, type SaveApi } from './transfer/save-api.ts';
import { interrupted, type Job } from './worker/messages.ts';
import type { WorkerProcess } from './worker/process.ts';

/** How long a Chrome that already has its data waits for a silent server before it starts without updates. */
const BRIEF_SILENCE_MS = 3000;
/** Restored files are flushed this much later, so that the flush does not slow Chrome's start. */
const FLUSH_DELAY_MS = 2000;

export interface RunnerDependencies {
  /** Called for each save or restore, since the thread's settings change. */
  setup(): SaveSetup;
  api(setup: SaveSetup): SaveApi;
  worker: WorkerProcess;
  /** The major version of the Chrome that would start now. */
  chromeVersion(): Promise<number>;
  chromePid(): number | undefined;
}

const ignoreServerAway = (error: unknown) => (isServerAway(error) ? undefined : Promise.reject(error));

/** Runs saves and restores one at a time, and gives the worker a job only if there is something to do. */
export class SaveRunner {
  private readonly queue = pLimit(1);
  /** Replaced by each interruption, which thereby also cancels the work that is still queued. */
  private cancellation = new AbortController();

  constructor(private readonly deps: RunnerDependencies) {}

  /** Uploads all that the server will accept, and the status names the rest. Returns whether the worker ran. */
  async save({ isAtStop = false } = {}): Promise<boolean> {
    // A folder that was never restored is not saved (L5). Checking here too avoids waiting for its first restore.
    if (new SaveState(this.deps.setup().stateFolder).isNew) return false;
    return this.enqueue(async (setup, state, runJob) => {
      if (setup.readOnly || state.isNew) return false;
      const digest = await folderDigest(setup);
      // At a stop, a folder with saved data is looked at even if its digest is unchanged: the digest does not cover
      // Chrome's list of buckets, and the next start checks for damage only what this save has marked.
      if (state.isFolderSaved(digest) && !(isAtStop && state.lastChrome)) return false;
      await runJob({ type: 'save', setup, chromePid: this.deps.chromePid(), digest, isAtStop });
      return true;
    });
  }

  /** Call before every start of Chrome. It throws only if Chrome must not start with the folder. */
  async restore(): Promise<void> {
    // Chrome, and with it live sync, must not wait for a save. The next save finds the same changes.
    await this.interrupt();
    await this.enqueue(async (setup, state, runJob) => {
      const isNewFolder = state.isNew && !existsSync(setup.chromeFolder);
      if (isNewFolder) state.reset();

      // A new orb must get the whole profile (P2). One that has run before starts with the server away too (D2).
      const api = this.deps.api(setup);
      const head = await (state.isNew ? api.head() : api.head(BRIEF_SILENCE_MS).catch(ignoreServerAway));
      if (head?.revision || state.lastChrome) {
        this.deps.worker.prestart();
        const chrome = { chrome: await this.deps.chromeVersion(), formats: setup.formats };
        const restoring = runJob({ type: 'restore', setup, chrome, isServerAway: !head });
        // An older Chrome needs the server too: the site data has to be saved before it can be removed (S8).
        await (state.isNew || isDowngrade(state.lastChrome, chrome) ? restoring : restoring.catch(ignoreServerAway));
        await this.deps.worker.release();
      }

      state.chromeStarting();
      if (isNewFolder) state.folderSaved(await folderDigest(setup, { isBeforeFirstStart: true }));
      setTimeout(() => void this.flushRestoredFiles(), FLUSH_DELAY_MS).unref();
    });
  }

  /** After a failure the files stay marked as unflushed, and the next call tries again. */
  async flushRestoredFiles(): Promise<void> {
    try {
      const { stateFolder, chromeFolder } = this.deps.setup();
      await new SaveState(stateFolder).flushRestoredFiles(async () => {
        for (const [, files] of siteFiles(chromeFolder)) await flushFiles(files);
      });
    } catch {}
  }

  /** Ends the worker once it is idle, to free its memory. */
  releaseWorker(): Promise<void> {
    return this.queue(() => this.deps.worker.release());
  }

  /** Cancels running and queued work. Once this returns, none of it writes to the folder. */
  async interrupt(): Promise<void> {
    this.cancellation.abort();
    this.cancellation = new AbortController();
    await this.deps.worker.kill();
    await this.queue(() => {});
  }

  private enqueue<T>(work: (setup: SaveSetup, state: SaveState, runJob: (job: Job) => Promise<void>) => Promise<T>) {
    const { signal } = this.cancellation;
    return this.queue(async () => {
      const setup = this.deps.setup();
      const state = new SaveState(setup.stateFolder);
      return work(setup, state, async (job) => {
        if (signal.aborted) throw interrupted(job);
        state.jobStarted();
        await this.deps.worker.run(job);
      });
    });
  }
}
