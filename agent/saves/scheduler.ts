import { leftRunning } from '../chrome/chrome.ts';
import { chromeVersion, storeFormats } from '../chrome/version.ts';
import type { Settings } from '../config/settings.ts';
import { Failure, messageOf } from '../util/failure.ts';
import { log } from '../util/log.ts';
import { SaveRunner } from './runner.ts';
import type { Progress } from './save/context.ts';
import { SaveState } from './state/save-state.ts';
import { isSaveFailure, type SaveProblem, type SaveStatus } from './state/status.ts';
import { SaveApi } from './transfer/save-api.ts';
import { WorkerProcess } from './worker/process.ts';

const megabytes = (bytes: number) => Math.round(bytes / 1e6);

/** What the scheduler needs to know of the orb. */
export interface SaveSource {
  /** The profile whose data is in Chrome's folder, if there is one. */
  profile(): { id: string; readOnly: boolean; excludedHosts: readonly string[] } | undefined;
  server(): { url: string; token: string };
  /** Whether the server still accepts changes to that profile from this orb. */
  mayUpload(): boolean;
  /** Whether Chrome runs and the server is connected. */
  isOnline(): boolean;
  /** The storage keys of a site whose IndexedDB sign-ins sync live, and so stay out of its saves. */
  liveStorageKeys(site: string): Promise<string[]>;
}

/** The orb's interface to saves. It adds the timer, the status and progress messages to the runner (S1, S6). */
export class SaveScheduler {
  /** Commands that want to hear how far a long save or restore has come. */
  readonly listeners = new Set<(text: string) => void>();
  private readonly worker: WorkerProcess;
  private readonly runner: SaveRunner;
  private readonly timer: NodeJS.Timeout;
  private isTicking = false;
  /** Whether any save since the last tick had files to look at. */
  private wasBusy = false;
  private failure?: string;

  constructor(
    private readonly settings: Settings,
    private readonly orb: SaveSource,
  ) {
    this.worker = new WorkerProcess({
      onProgress: (progress) => this.reportProgress(progress),
      liveStorageKeys: (site) => orb.liveStorageKeys(site),
    });
    this.runner = new SaveRunner({
      setup: () => this.setup(),
      api: (setup) => new SaveApi(setup),
      worker: this.worker,
      chromeVersion: () => chromeVersion(settings.chrome),
      chromePid: () => leftRunning(settings.home.chrome)?.pid,
    });
    this.timer = setInterval(() => void this.tick(), settings.saveSeconds * 1000).unref();
  }

  get status(): { saves: SaveStatus; problems: string[] } {
    const { saves, problems } = new SaveState(this.settings.home.saves).status;
    return {
      saves: { ...saves, failed: !!this.failure || saves.failed },
      problems: this.failure ? [this.failure, ...problems] : problems,
    };
  }

  /** The problem of a unit that the last save had to leave out, if there is one. */
  get unsavedUnit(): SaveProblem | undefined {
    return this.orb.profile()?.readOnly ? undefined : this.status.saves.problems.find(isSaveFailure);
  }

  /** The storage keys of the site data that came with the profile. */
  get savedStorageKeys(): string[] {
    const { sites } = new SaveState(this.settings.home.saves).ledger;
    return sites.flatMap(({ buckets }) => buckets.map(({ storageKey }) => storageKey));
  }

  /** Call when a switch to this profile begins. If it has saves, their worker starts while the last Chrome ends. */
  expect(profileId: string): void {
    new SaveApi({ server: this.orb.server(), profileId })
      .head()
      .then(({ revision }) => revision && this.worker.prestart())
      .catch(() => {});
  }

  async restore(): Promise<void> {
    const began = performance.now();
    await this.runner.restore();
    log(`Site data was ready in ${Math.round(performance.now() - began)} ms.`);
  }

  /** Throws only if the save as a whole failed. A site that failed is in the status. */
  async save(options?: { isAtStop: boolean }): Promise<void> {
    if (!this.orb.mayUpload()) return;
    try {
      if (await this.runner.save(options)) this.wasBusy = true;
      this.failure = undefined;
    } catch (error) {
      this.failure = messageOf(error);
      throw error;
    }
  }

  /** Call when the agent stops, after Chrome has ended. */
  async saveAtStop(): Promise<void> {
    await this.runner.flushRestoredFiles();
    await this.save({ isAtStop: true });
  }

  /** Like `save`, but it also throws if a unit is left that a later save could still send. */
  async saveAll(): Promise<void> {
    await this.save();
    const unsaved = this.orb.mayUpload() && this.unsavedUnit;
    if (unsaved) throw new Failure(unsaved.message);
  }

  async interrupt(): Promise<void> {
    await this.runner.interrupt();
    this.failure = undefined;
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private async tick(): Promise<void> {
    if (this.isTicking) return;
    this.isTicking = true;
    // The last agent may have ended before it could flush its restore.
    await this.runner.flushRestoredFiles();
    if (this.orb.isOnline()) await this.save().catch((error) => log('Could not save.', error));
    if (!this.wasBusy) await this.runner.releaseWorker();
    this.wasBusy = false;
    this.isTicking = false;
  }

  private setup() {
    const profile = this.orb.profile();
    const { home, chrome, insideOrb } = this.settings;
    if (!profile) throw new Failure('This orb has no profile; choose one with "amp-profile use".');
    return {
      chromeFolder: home.chrome,
      stateFolder: home.saves,
      formats: storeFormats(chrome),
      profileId: profile.id,
      readOnly: profile.readOnly,
      server: this.orb.server(),
      neverSync: { hosts: profile.excludedHosts, loopback: insideOrb },
    };
  }

  private reportProgress({ doing, bytes, total }: Progress): void {
    const text = `${doing === 'saving' ? 'Saving' : 'Restoring'} site data: ${megabytes(bytes)} of ${megabytes(total)} MB`;
    for (const listener of this.listeners) listener(text);
  }
}
