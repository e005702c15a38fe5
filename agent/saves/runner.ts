import { existsSync, rmSync } from 'node:fs';
import pLimit from 'p-limit';
import { endDoubt, flushRestored } from './doubt.ts';
import { folderDigest, forgetSavedDigest, noteSavedDigest, savedDigest } from './save/folder-digest.ts';
import { EMPTY_SUMMARY, readSummary, type Summary, writeSummary } from './state/status.ts';
import { SaveApi, ServerAway, type Source } from './transfer/save-api.ts';
import {
  describeFailure,
  type Engine,
  failureOf,
  interrupted,
  isAtLeast,
  type Overseer,
  type SaveSetup,
  type Task,
} from './worker/messages.ts';
import { WorkerProcess } from './worker/process.ts';

/** How long a Chrome that has its data waits for a silent server before it starts without news. */
const BRIEF_SILENCE_MS = 3000;
const CHROME_START_MS = 2000;

export interface SaveSurroundings extends Overseer {
  /** Asked for at the start of each run, since the thread's settings change. */
  setup(): SaveSetup;
  /** The major version of the Chrome that would start now. */
  chromeVersion(): Promise<number>;
  chromePid(): number | undefined;
}

type Prepared = Awaited<ReturnType<Saves['prepare']>>;

/** One profile's saves in this orb. One thing runs at a time, and only if it has work. */
export class Saves {
  private readonly serially = pLimit(1);
  private readonly worker: WorkerProcess;
  /** An interruption also ends what was waiting for its turn. */
  private era = new AbortController();
  private ahead?: Promise<Prepared | undefined>;

  constructor(private readonly around: SaveSurroundings) {
    this.worker = new WorkerProcess(around);
  }

  /** Call when a profile is on its way, to prepare its first restore while the last Chrome ends. */
  expect(source: Source): void {
    const ahead = new SaveApi(source)
      .head()
      .then(({ revision }) => (revision === '' ? undefined : this.prepare(source)));
    this.ahead = ahead.catch(() => undefined);
  }

  /** Before every start of Chrome. It fails only if the folder is not fit for this Chrome to start with. */
  async restore(): Promise<void> {
    // Chrome, and with it live sync, must not wait for a save. The next one finds the same changes.
    await this.interrupt();
    await this.inTurn(async (setup, signal) => {
      const summary = readSummary(setup.stateFolder);
      await (summary ? this.restoreAgain(setup, summary, signal) : this.restoreFirst(setup, signal));
      endDoubt(setup);
      setTimeout(() => void this.flush(), CHROME_START_MS).unref();
    });
  }

  /**
   * Returns when the server has everything that it will take; the summary names the rest. Chrome may be running. False
   * if no file had been touched. Chrome does not start again after the last save.
   */
  async save({ isLast = false } = {}): Promise<boolean> {
    // L5: a folder that was never restored has nothing to say, so nobody waits for its first restore.
    if (!readSummary(this.around.setup().stateFolder)) return false;
    return this.inTurn(async (setup, signal) => {
      const summary = readSummary(setup.stateFolder);
      if (setup.readOnly || !summary) return false;
      const digest = await folderDigest(setup);
      // The digest leaves out Chrome's list of buckets, which every visit touches, and the last save vouches for that too.
      if (digest === savedDigest(setup) && !(isLast && summary.engine)) return false;
      await this.run(setup, { type: 'save', chromePid: this.around.chromePid(), digest, isLast }, signal);
      return true;
    });
  }

  /** Brings restored files to the disk. What fails keeps its mark, for the next call. */
  async flush(): Promise<void> {
    try {
      await flushRestored(this.around.setup());
    } catch {}
  }

  /** Gives back the worker's memory, once it has nothing to do. */
  rest(): Promise<void> {
    return this.serially(() => this.worker.end());
  }

  /** Afterwards, nothing that was asked for before writes to the folder. */
  async interrupt(): Promise<void> {
    this.era.abort();
    this.era = new AbortController();
    await this.worker.end();
    await this.serially(async () => {});
  }

  private async restoreFirst(setup: SaveSetup, signal: AbortSignal): Promise<void> {
    const { ahead } = this;
    this.ahead = undefined;
    const isNew = !existsSync(setup.chromeFolder);
    if (isNew) rmSync(setup.stateFolder, { recursive: true, force: true });
    const { revision } = await new SaveApi(setup).head();
    if (revision !== '' && isNew) {
      const prepared = await ahead;
      const isCurrent = prepared?.profileId === setup.profileId && prepared.saved.revision === revision;
      await this.fillNewFolder(setup, isCurrent ? prepared : await this.prepare(setup), signal);
    } else if (revision !== '')
      await this.run(setup, { type: 'restore', engine: await this.engineFor(setup), isServerAway: false }, signal);
    if (!readSummary(setup.stateFolder)) writeSummary(setup.stateFolder, EMPTY_SUMMARY);
    if (isNew) noteSavedDigest(setup, await folderDigest(setup, { isAtRest: true }));
  }

  /** With no store to read and no Chrome to keep in step, this is not worth the worker's start. */
  private async fillNewFolder(
    setup: SaveSetup,
    { saved, chrome, restoreNewFolder }: Prepared,
    signal: AbortSignal,
  ): Promise<void> {
    const supervisor = { ...this.around, chromePid: undefined, signal, isInCharge: () => !signal.aborted };
    try {
      await restoreNewFolder(setup, supervisor, saved, { chrome, formats: setup.formats });
    } catch (error) {
      throw signal.aborted ? interrupted('restore') : failureOf(describeFailure('restore', error));
    }
  }

  private async prepare(source: Source) {
    const [chrome, saved, { restoreNewFolder }] = await Promise.all([
      this.around.chromeVersion(),
      new SaveApi(source).units(),
      import('./restore/restore.ts'),
    ]);
    return { profileId: source.profileId, chrome, saved, restoreNewFolder };
  }

  private async restoreAgain(setup: SaveSetup, summary: Summary, signal: AbortSignal): Promise<void> {
    const unlessAway = (error: unknown) => (error instanceof ServerAway ? undefined : Promise.reject(error));
    const [engine, head] = await Promise.all([
      this.engineFor(setup),
      new SaveApi(setup).head(BRIEF_SILENCE_MS).catch(unlessAway),
    ]);
    // Only a folder that has never been saved or restored has nothing that Chrome could destroy.
    if (!summary.engine && !head?.revision) return;
    const last = summary.engine ?? engine;
    const restoring = this.run(setup, { type: 'restore', engine, isServerAway: !head }, signal);
    // A lesser Chrome must not start on data that could not be saved and taken away from it.
    await (isAtLeast(engine, last) ? restoring.catch(unlessAway) : restoring);
  }

  private async engineFor({ formats }: SaveSetup): Promise<Engine> {
    return { chrome: await this.around.chromeVersion(), formats };
  }

  private inTurn<T>(work: (setup: SaveSetup, signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal } = this.era;
    return this.serially(async () => work(this.around.setup(), signal));
  }

  private async run(setup: SaveSetup, task: Task, signal: AbortSignal): Promise<void> {
    if (signal.aborted) throw interrupted(task.type);
    forgetSavedDigest(setup);
    await this.worker.run({ setup, task });
  }
}
