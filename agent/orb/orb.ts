import { existsSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import type { Assignment } from '../../shared/protocol/sync.ts';
import { Chrome } from '../chrome/chrome.ts';
import { Desktop } from '../desktop/desktop.ts';
import { Failure, messageOf, unlessGone } from '../failure.ts';
import { log } from '../log.ts';
import { Conditions, Turns } from '../waiting.ts';
import { Browser } from './browser.ts';
import { Holding, type HoldingContext } from './holding.ts';
import { cdpUrlOf } from './home.ts';
import type { Identity } from './identity.ts';
import { Saving } from './saving.ts';
import type { Settings } from './settings.ts';
import type { Status } from './status.ts';
import { Uplink } from './uplink.ts';

/** How long a Chrome's start waits for news from the server, when the orb has an earlier copy to start from. */
const CATCH_UP_MS = 3000;
const FETCH_MS = 120_000;
const HAND_IN_MS = 10 * 60_000;
const FLUSH_MS = 10_000;
const SAVE_RETRY_MS = 2000;
const FIRST_RESTART_MS = 500;
const MAX_RESTART_MS = 30_000;

type Phase = { is: 'working' } | { is: 'ready' } | { is: 'failed'; problem: string };

/**
 * The one owner of an orb's life. Whatever happens, be it a new assignment, a crash or a command, it takes the same
 * steps, one run at a time, until Chrome runs with the profile that the thread wants.
 */
export class Orb {
  readonly uplink: Uplink;
  readonly saving: Saving;
  /** Tested after every event. */
  readonly conditions = new Conditions();
  /** The profile on this orb's disk. */
  holding?: Holding;
  browser?: Browser;
  /** The next profile, fetched into memory while the last one leaves. */
  private incoming?: Holding;
  private phase: Phase = { is: 'working' };
  private life: 'waiting' | 'running' | 'stopping' = 'waiting';
  private isWiping = false;
  private readonly desktop = new Desktop(this);
  private readonly turns = new Turns();
  private readonly context: HoldingContext;
  private readonly discarded = new WeakSet<Holding>();
  private restart = { timer: undefined as NodeJS.Timeout | undefined, delayMs: FIRST_RESTART_MS };

  constructor(
    private readonly settings: Settings,
    identity: Identity,
  ) {
    this.uplink = new Uplink(identity, settings.home.identity, {
      onAssignment: (assignment) => {
        this.follow(assignment);
        this.nudge();
      },
      onMessage: (message) =>
        message.type === 'watch'
          ? this.desktop.watch(message)
          : this.holdings.find(({ profile }) => profile.id === message.profileId)?.receive(message),
      onDown: () => {
        for (const holding of this.holdings) holding.disconnect();
        this.conditions.changed();
      },
    });
    this.context = {
      insideOrb: settings.insideOrb,
      send: (message) => this.uplink.send(message),
      onProgress: () => this.conditions.changed(),
    };
    this.holding = Holding.load(settings.home.replica, identity.assignment.neverSync, this.context);
    this.saving = new Saving(settings, this);
    this.uplink.start();
  }

  get status(): Status {
    const { uplink, holding, phase } = this;
    const { saves, problems } = this.saving.status;
    return {
      running: true,
      ready: phase.is === 'ready' && this.holdsWanted && !!this.browser?.chrome.isConnected,
      connected: uplink.state.is === 'up' && (!holding || !this.holdsWanted || holding.replica.isSynced),
      profile: holding?.profile.name ?? null,
      readOnly: holding?.profile.readOnly ?? false,
      cdpUrl: cdpUrlOf(this.settings.chrome.cdpPort),
      pending: holding?.replica.pending ?? 0,
      saves,
      threadId: uplink.assignment.threadId,
      pid: process.pid,
      chromePid: this.browser?.chrome.pid,
      problems: [
        ...(phase.is === 'failed' ? [phase.problem] : []),
        ...(uplink.state.is === 'down' ? [uplink.state.reason.message] : []),
        ...(holding?.problems ?? []),
        ...(this.browser?.problems ?? []),
        ...problems,
      ],
    };
  }

  get maySave(): boolean {
    return !!this.holding && !this.isWiping && this.mayHandIn(this.holding);
  }

  /** Returns when Chrome runs with the profile that the thread wants. From the first call on, the orb keeps it so. */
  converge(): Promise<void> {
    if (this.life === 'waiting') this.life = 'running';
    return this.turns.take(async () => {
      clearTimeout(this.restart.timer);
      try {
        while (this.life === 'running' && !(this.holdsWanted && this.browser)) await this.takeStep();
        this.enter({ is: 'ready' });
        this.restart.delayMs = FIRST_RESTART_MS;
      } catch (error) {
        log('Could not bring Chrome up with the profile.', error);
        this.enter({ is: 'failed', problem: messageOf(error) });
        this.restart.timer = setTimeout(() => this.nudge(), this.restart.delayMs);
        this.restart.delayMs = Math.min(MAX_RESTART_MS, this.restart.delayMs * 2);
        throw error;
      }
    });
  }

  /** Takes over a Chrome that an earlier agent left, so that its last changes count whatever comes next. */
  adopt(): Promise<void> {
    return this.turns.take(async () => {
      const { home, chrome } = this.settings;
      await rm(home.trash, { recursive: true, force: true });
      // A folder with no replica is a profile that was never complete, or one whose record has been lost.
      if (!this.holding && existsSync(home.replica)) await this.wipe();
      else this.watch(await Browser.adopt(home, chrome, this.holding));
    });
  }

  /** Returns once the server has every change made so far, and throws if it cannot be reached. */
  async flush(): Promise<void> {
    const { uplink, conditions } = this;
    uplink.retry();
    await Promise.all([this.browser?.settle(), conditions.until(() => uplink.state.is !== 'connecting', FLUSH_MS)]);
    const isDone = this.holding && this.mayHandIn(this.holding) ? this.holding.replica.watchPending() : () => true;
    await conditions.until(() => isDone() || uplink.state.is !== 'up', FLUSH_MS);
    if (uplink.state.is === 'down') throw uplink.state.reason;
    if (uplink.state.is !== 'up' || !isDone())
      throw new Failure('The server does not answer; check it, then try again.');
  }

  /** When the profile in use is next left, nothing of it is handed in. Returns a way to take that back. */
  discard(): () => void {
    const { holding } = this;
    if (holding) this.discarded.add(holding);
    return () => holding && this.discarded.delete(holding);
  }

  /** What cannot be sent stays on disk for the next start. */
  stop(): Promise<void> {
    this.life = 'stopping';
    this.saving.stop();
    // A restore can be long, and the last save below finds whatever one that is under way has found.
    void this.saving.interrupt();
    this.conditions.changed();
    return this.turns.take(async () => {
      clearTimeout(this.restart.timer);
      await this.endBrowser('close');
      await this.flush().catch(() => log('Stopping with the server out of reach.'));
      await this.saving.save().catch((error) => log('Stopping with site data unsaved.', error));
      this.enter({ is: 'working' });
      this.uplink.stop();
      for (const holding of this.holdings) holding.close();
    });
  }

  private get holdings(): Holding[] {
    return [this.holding, this.incoming].filter((holding) => holding !== undefined);
  }

  private get holdsWanted(): boolean {
    return this.holding?.profile.id === this.uplink.assignment.profile?.id;
  }

  private mayHandIn(holding: Holding): boolean {
    const { profile, handIn } = this.uplink.assignment;
    return !this.discarded.has(holding) && [profile?.id, ...handIn].includes(holding.profile.id);
  }

  private follow(assignment: Assignment): void {
    const { profile, readOnly, neverSync } = assignment;
    if (this.incoming?.profile.id !== profile?.id) this.incoming = undefined;
    if (profile && !this.holdsWanted) this.incoming ??= new Holding({ ...profile, readOnly }, neverSync, this.context);
    if (this.uplink.state.is === 'up') for (const holding of this.holdings) holding.follow(assignment);
    if (this.holding && !this.mayHandIn(this.holding)) void this.saving.interrupt();
    this.conditions.changed();
  }

  private nudge(): void {
    if (this.life === 'running') this.converge().catch(() => {});
  }

  private async takeStep(): Promise<void> {
    this.phase = { is: 'working' };
    if (this.holdsWanted) await this.startBrowser();
    else if (this.holding) await this.leave(this.holding);
    else await this.fetch();
  }

  private async startBrowser(): Promise<void> {
    const { holding, uplink } = this;
    const isCurrent = () =>
      uplink.state.is === 'down' || (uplink.state.is === 'up' && (holding?.replica.isSynced ?? true));
    await this.conditions.until(() => isCurrent() || !this.holdsWanted, CATCH_UP_MS);
    if (!this.holdsWanted) return;
    const { home, chrome } = this.settings;
    const adopted = await Browser.adopt(home, chrome, holding);
    const isCalledOff = () => !this.holdsWanted || this.life !== 'running';
    if (holding && !adopted) await this.saving.restore().catch((error) => isCalledOff() || Promise.reject(error));
    if (!adopted && isCalledOff()) return;
    this.watch(adopted ?? (await Browser.start(home, chrome, holding)));
    log('Chrome is running.');
  }

  private async leave(holding: Holding): Promise<void> {
    await this.endBrowser(this.mayHandIn(holding) ? 'close' : 'kill');
    const isOver = () => holding.replica.pending === 0 || !this.mayHandIn(holding);
    const isCalledOff = () => this.holdsWanted || this.life !== 'running';
    const deadline = Date.now() + HAND_IN_MS;
    await this.conditions.until(() => isOver() || isCalledOff(), HAND_IN_MS);
    const trySave = () =>
      this.saving.save().then(
        () => true,
        () => !this.maySave,
      );
    let isSaved = !this.holdsWanted && (await trySave());
    while (!isSaved && Date.now() < deadline && !(await this.conditions.until(isCalledOff, SAVE_RETRY_MS)))
      isSaved = await trySave();
    if (!this.holdsWanted && ((isOver() && isSaved) || !isCalledOff())) await this.wipe();
  }

  private async fetch(): Promise<void> {
    const { uplink } = this;
    // Whatever was done with no profile stays out of this one.
    await this.wipe();
    const isOver = () =>
      !!this.incoming?.replica.isSynced || uplink.state.is === 'down' || this.holdsWanted || this.life !== 'running';
    if (!(await this.conditions.until(isOver, FETCH_MS)))
      throw new Failure('The server did not send the profile in time; check it.');
    if (uplink.state.is === 'down' && !this.holdsWanted) throw uplink.state.reason;
    await mkdir(this.settings.home.profile, { recursive: true });
    if (!this.incoming?.replica.isSynced) return;
    this.incoming.storeAt(this.settings.home.replica);
    [this.holding, this.incoming] = [this.incoming, undefined];
  }

  private async wipe(): Promise<void> {
    const { home, chrome } = this.settings;
    this.isWiping = true;
    await Promise.all([this.endBrowser('kill'), this.saving.interrupt()]);
    await (await Chrome.adopt(home.chrome, chrome))?.kill();
    await rm(home.trash, { recursive: true, force: true });
    await rename(home.profile, home.trash).catch(unlessGone);
    this.holding?.close();
    this.holding = undefined;
    this.isWiping = false;
    await rm(home.trash, { recursive: true, force: true });
    // The thread may have come back to the same profile meanwhile.
    this.follow(this.uplink.assignment);
  }

  private watch(browser: Browser | undefined): void {
    this.browser = browser;
    browser?.lost.then(() => {
      if (this.browser !== browser) return;
      log('Lost Chrome, and will bring it back.');
      this.enter({ is: 'working' });
      // If only the watcher has died, Chrome goes on running and is adopted again.
      this.turns
        .take(async () => this.browser === browser && this.endBrowser('release'))
        .catch((error) => log('Could not let go of Chrome.', error));
      this.nudge();
    });
  }

  private async endBrowser(how: 'close' | 'kill' | 'release'): Promise<void> {
    const { browser } = this;
    this.browser = undefined;
    await browser?.[how]();
  }

  private enter(phase: Phase): void {
    this.phase = phase;
    const { generation } = this.uplink.assignment;
    const holds = (this.holding ?? this.incoming)?.profile.id ?? null;
    if (this.uplink.state.is === 'up' && (this.holdsWanted || !this.incoming))
      this.uplink.send({ type: 'state', generation, holds, ready: this.status.ready });
    this.conditions.changed();
  }
}
