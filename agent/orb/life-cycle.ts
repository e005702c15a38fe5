import pLimit from 'p-limit';
import { FINAL_UPLOAD_MS } from '../../shared/model/limits.ts';
import { Failure, messageOf } from '../util/failure.ts';
import type { OrbDependencies } from './dependencies.ts';
import { flush } from './flush.ts';
import { type BrowserHandle, browserOf, type OrbState } from './state.ts';

/** How long Chrome's start waits for the server's latest changes, before it uses the copy on disk. */
const CATCH_UP_MS = 3000;
const FETCH_MS = 120_000;
const SAVE_RETRY_MS = 2000;
const [FIRST_RETRY_MS, MAX_RETRY_MS] = [500, 30_000];

/**
 * Brings an orb to the point where Chrome runs with the profile that the server has assigned to its thread. A new
 * assignment, a crash and a command all lead to `converge`, which takes one step at a time until that holds.
 */
export class LifeCycle<Browser extends BrowserHandle = BrowserHandle> {
  /** How often a profile was deleted here with changes that the server never got (D8). */
  losses = 0;
  private current: OrbState<Browser> = { is: 'waiting' };
  private failuresInRow = 0;
  private readonly serially = pLimit(1);

  constructor(
    private readonly deps: OrbDependencies<Browser>,
    private readonly onState: (state: OrbState<Browser>, error?: unknown) => void = () => {},
  ) {}

  get state(): OrbState<Browser> {
    return this.current;
  }

  get browser(): Browser | undefined {
    return browserOf(this.state);
  }

  /** Chrome runs with the assigned profile. */
  get isReady(): boolean {
    return this.state.is === 'running' && this.deps.profiles.hasAssigned && this.state.browser.isConnected;
  }

  /** Call first. Takes over a Chrome that an earlier agent left, so that its last changes are kept whatever comes next. */
  adopt(): Promise<void> {
    return this.serially(async () => {
      const { profiles, launcher } = this.deps;
      await profiles.emptyTrash();
      if (profiles.hasIncompleteProfile) await this.wipe();
      else this.enter({ is: 'waiting', browser: this.watch(await launcher.adopt()) });
    });
  }

  /** Returns when Chrome runs with the assigned profile, or the orb stops. From the first call on, failures are retried. */
  converge(): Promise<void> {
    return this.serially(async () => {
      try {
        while (!this.isStopping && !(this.state.is === 'running' && this.deps.profiles.hasAssigned)) await this.step();
        this.failuresInRow = 0;
      } catch (error) {
        this.fail(error);
        throw error;
      } finally {
        this.report();
      }
    });
  }

  /** Call whenever the assignment may have changed. */
  onAssignment(): void {
    const { profiles, saves, conditions } = this.deps;
    profiles.applyAssignment();
    const isRestoreUseless = this.state.is === 'restoring' && !profiles.hasAssigned;
    if (profiles.currentId && (isRestoreUseless || !profiles.mayUpload)) void saves.interrupt();
    conditions.changed();
    if (this.state.is !== 'waiting') this.convergeSoon();
  }

  /** Ends Chrome and uploads what it can. The rest stays on disk for the next start. */
  stop(): Promise<void> {
    if (this.state.is === 'stopping') return this.state.done;
    const { saves, log } = this.deps;
    saves.stop();
    // Cancel running work; the final save scans again.
    void saves.interrupt();
    const done = this.serially(async () => {
      await this.detachBrowser({ is: 'leaving' })?.close();
      await flush(this.deps, undefined).catch(() => log('Stopping with the server out of reach.'));
      await saves.saveAtStop().catch((error) => log('Stopping with site data unsaved.', error));
      await saves.interrupt();
      this.report();
    });
    this.enter({ is: 'stopping', browser: this.browser, done });
    return done;
  }

  private get isStopping(): boolean {
    return this.state.is === 'stopping';
  }

  private async step(): Promise<void> {
    const { state, browser } = this;
    const { profiles } = this.deps;
    if (state.is === 'lost') await this.recover(state.browser);
    else if (!profiles.hasAssigned) await (profiles.currentId ? this.leave() : this.fetch());
    else if (browser) this.enter({ is: 'running', browser });
    else await this.start();
  }

  /** If only the watching page crashed, Chrome is still running, and has changes that must not be lost. */
  private async recover(lost: Browser): Promise<void> {
    this.enter({ is: 'starting' });
    await lost.release().catch((error) => this.deps.log('Could not let go of Chrome.', error));
    this.run(await this.deps.launcher.adopt());
  }

  /** Uploads the last changes of a profile that is no longer assigned, and deletes it. */
  private async leave(): Promise<void> {
    const { profiles, saves, conditions } = this.deps;
    const mustSave = profiles.mayUpload;
    await this.detachBrowser({ is: 'leaving' })?.[mustSave ? 'close' : 'kill']();
    const deadline = Date.now() + FINAL_UPLOAD_MS;
    const isQueueDone = () => profiles.pending === 0 || !profiles.mayUpload;
    const isCancelled = () => profiles.hasAssigned || this.isStopping;
    const trySave = async () =>
      profiles.mayUpload &&
      saves.save().then(
        () => true,
        () => false,
      );

    await conditions.until(() => isQueueDone() || isCancelled(), FINAL_UPLOAD_MS);
    let isSaved = !profiles.hasAssigned && (await trySave());
    const isSaveDone = () => isSaved || !profiles.mayUpload;
    while (!isSaveDone() && Date.now() < deadline && !(await conditions.until(isCancelled, SAVE_RETRY_MS)))
      isSaved = await trySave();

    // An orb that stops keeps what it could not upload, and tries again at its next start.
    if (profiles.hasAssigned || (this.isStopping && !(isQueueDone() && isSaveDone()))) return;
    // Changes are lost if some are still queued, if no save finished, or if the save had to leave a unit out.
    const losesQueue = profiles.pending > 0 && !profiles.isDiscarded;
    const losesSiteData = (mustSave || profiles.mayUpload) && (!isSaved || !!saves.unsavedUnit);
    if (losesQueue || losesSiteData) this.losses++;
    await this.wipe();
  }

  /** Downloads the assigned profile into an orb that has none. */
  private async fetch(): Promise<void> {
    const { uplink, profiles, saves, conditions } = this.deps;
    if (uplink.assignment.profile) saves.expect(uplink.assignment.profile.id);
    // What was done in Chrome with no profile must not get into this one.
    await this.detachBrowser({ is: 'fetching' })?.kill();
    await this.wipe();
    const isOver = () =>
      profiles.isIncomingComplete || uplink.state.is === 'down' || profiles.hasAssigned || this.isStopping;
    if (!(await conditions.until(isOver, FETCH_MS)))
      throw new Failure('The server did not send the profile in time; check it.');
    if (uplink.state.is === 'down' && !profiles.hasAssigned) throw uplink.state.reason;
    profiles.storeIncoming();
  }

  /** Restores site data and starts Chrome, unless the assignment changes or the orb stops first. */
  private async start(): Promise<void> {
    const { uplink, profiles, saves, launcher, conditions } = this.deps;
    const isCancelled = () => !profiles.hasAssigned || this.isStopping;
    const hasCaughtUp = () => uplink.state.is === 'down' || (uplink.state.is === 'up' && profiles.isUpToDate);
    this.enter({ is: 'starting' });
    await profiles.emptyTrash();
    await conditions.until(() => hasCaughtUp() || isCancelled(), CATCH_UP_MS);
    const adopted = await launcher.adopt();
    if (adopted) return this.run(adopted);
    if (profiles.currentId && !isCancelled()) {
      this.enter({ is: 'restoring' });
      await saves.restore().catch((error) => isCancelled() || Promise.reject(error));
      this.enter({ is: 'starting' });
    }
    if (!isCancelled()) this.run(await launcher.start());
  }

  private run(browser: Browser | undefined): void {
    if (!browser) return;
    this.deps.log('Chrome is running.');
    this.enter({ is: 'running', browser });
    this.watch(browser);
  }

  private async wipe(): Promise<void> {
    const { profiles, saves, launcher } = this.deps;
    const undoDiscard = profiles.discard();
    try {
      await Promise.all([launcher.killOrphan(), saves.interrupt()]);
      await profiles.wipe();
    } catch (error) {
      // The folder is still there, and must be saved again if the thread returns to its profile.
      undoDiscard();
      throw error;
    }
    // The thread may have returned to the same profile meanwhile, which must then be downloaded again.
    profiles.applyAssignment();
  }

  private watch(browser: Browser | undefined): Browser | undefined {
    browser?.lost.then(() => {
      if (this.browser !== browser || this.isStopping) return;
      this.deps.log('Lost Chrome, and will bring it back.');
      this.enter({ is: 'lost', browser });
      this.report();
      this.convergeSoon();
    });
    return browser;
  }

  /** Moves to a state with no Chrome. The caller must end the one that is returned. */
  private detachBrowser(next: { is: 'leaving' | 'fetching' }): Browser | undefined {
    const { browser } = this;
    this.enter(next);
    return browser;
  }

  private fail(error: unknown): void {
    this.deps.log('Could not bring Chrome up with the profile.', error);
    if (this.isStopping) return;
    const delayMs = Math.min(MAX_RETRY_MS, FIRST_RETRY_MS * 2 ** this.failuresInRow++);
    const retry = setTimeout(() => this.convergeSoon(), delayMs);
    this.enter({ is: 'failed', problem: messageOf(error), retry }, error);
  }

  /** A failure is logged and retried by `converge` itself. */
  private convergeSoon(): void {
    this.converge().catch(() => {});
  }

  /** The only place where the state changes. */
  private enter(next: OrbState<Browser>, error?: unknown): void {
    const { state } = this;
    if (state.is === 'failed') clearTimeout(state.retry);
    this.current = state.is === 'stopping' ? { ...state, browser: browserOf(next) } : next;
    this.deps.conditions.changed();
    this.onState(this.current, error);
  }

  /** Tells the server which profile is here. The server takes that as proof that no other is on the disk (G2). */
  private report(): void {
    const { uplink, profiles } = this.deps;
    const isCertain = !profiles.hasTrash && (profiles.hasAssigned || !profiles.incomingId);
    if (uplink.state.is !== 'up' || !isCertain) return;
    const { generation } = uplink.assignment;
    uplink.send({ type: 'state', generation, holds: profiles.currentId ?? null, ready: this.isReady });
  }
}
