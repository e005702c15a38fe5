import { existsSync } from 'node:fs';
import pLimit from 'p-limit';
import { Chrome } from '../chrome/chrome.ts';
import type { Identity } from '../config/identity.ts';
import type { Settings } from '../config/settings.ts';
import { Desktop } from '../desktop/desktop.ts';
import { SaveScheduler } from '../saves/scheduler.ts';
import { Browser } from '../sync/browser.ts';
import { Uplink } from '../sync/link/uplink.ts';
import type { Holding } from '../sync/local-profile.ts';
import { Holdings } from '../sync/local-profiles.ts';
import { Failure, messageOf } from '../util/failure.ts';
import { log } from '../util/log.ts';
import { Conditions } from '../util/waiting.ts';
import { flush } from './flush.ts';

/** How long a Chrome's start waits for news from the server, when the orb has an earlier copy to start from. */
const CATCH_UP_MS = 3000;
const REJOIN_MS = 30_000;
const FETCH_MS = 120_000;
const HAND_IN_MS = 10 * 60_000;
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
  readonly saving: SaveScheduler;
  /** Tested after every event. */
  readonly conditions = new Conditions();
  readonly holdings: Holdings;
  browser?: Browser;
  /** How often a profile was wiped with changes that the server never got (D8). */
  losses = 0;
  private stopped?: Promise<void>;
  private phase: Phase = { is: 'working' };
  private life: 'waiting' | 'running' | 'stopping' = 'waiting';
  private readonly desktop = new Desktop(this);
  private readonly serially = pLimit(1);
  private restart = { timer: undefined as NodeJS.Timeout | undefined, delayMs: FIRST_RESTART_MS };

  constructor(
    readonly settings: Settings,
    identity: Identity,
  ) {
    this.uplink = new Uplink(identity, settings.home.identity, {
      onAssignment: () => {
        this.follow();
        this.nudge();
      },
      onMessage: (message) => (message.type === 'watch' ? this.desktop.watch(message) : this.holdings.receive(message)),
      onDown: () => {
        this.holdings.disconnect();
        this.conditions.changed();
      },
    });
    this.holdings = new Holdings(settings.home, this.uplink, {
      insideOrb: settings.insideOrb,
      send: (message) => this.uplink.send(message),
      reconnect: () => this.uplink.retry(),
      savedStorageKeys: () => this.saving.savedStorageKeys,
      onProgress: () => this.conditions.changed(),
    });
    this.saving = new SaveScheduler(settings, {
      profile: () => this.holding && { ...this.holding.profile, excludedHosts: this.holding.replica.neverSync.hosts },
      server: () => this.uplink.server,
      mayUpload: () => this.holdings.mayHandIn,
      isOnline: () => !!this.browser && this.uplink.state.is === 'up',
      liveStorageKeys: async (site) => {
        await this.browser?.settleRecords(site);
        return this.holding?.replica.recordStorageKeysOf(site) ?? [];
      },
    });
    this.uplink.start();
  }

  /** Chrome runs with the profile that the thread wants. */
  get isReady(): boolean {
    return this.phase.is === 'ready' && this.holdings.holdsWanted && !!this.browser?.chrome.isConnected;
  }

  get isStopping(): boolean {
    return this.life === 'stopping';
  }

  get problem(): string | undefined {
    return this.phase.is === 'failed' ? this.phase.problem : undefined;
  }

  get holding(): Holding | undefined {
    return this.holdings.current;
  }

  /** Returns when Chrome runs with the profile that the thread wants. From the first call on, the orb keeps it so. */
  converge(): Promise<void> {
    if (this.life === 'waiting') this.life = 'running';
    return this.serially(async () => {
      clearTimeout(this.restart.timer);
      try {
        while (this.life === 'running' && !(this.holdings.holdsWanted && this.browser)) await this.takeStep();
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

  /** Brings back what a tool has cleared out of Chrome (M16). */
  async rejoin(): Promise<void> {
    const { holding } = this;
    await this.browser?.settle();
    if (!holding || holding.replica.clearedSites.length === 0) return;
    holding.replica.rejoin();
    holding.step();
    await this.conditions.until(() => !holding.replica.isWriting, REJOIN_MS);
  }

  /** Takes over a Chrome that an earlier agent left, so that its last changes count whatever comes next. */
  adopt(): Promise<void> {
    return this.serially(async () => {
      const { home, chrome } = this.settings;
      await this.holdings.emptyTrash();
      // A folder with no replica is a profile that was never complete, or one whose record has been lost.
      if (!this.holding && existsSync(home.replica)) await this.wipe();
      else this.watch(await Browser.adopt(home, chrome, this.holding));
    });
  }

  /** What cannot be sent stays on disk for the next start. */
  stop(): Promise<void> {
    if (this.stopped) return this.stopped;
    this.life = 'stopping';
    this.saving.stop();
    // A restore can be long, and the last save below finds whatever one that is under way has found.
    void this.saving.interrupt();
    this.conditions.changed();
    this.stopped = this.serially(async () => {
      clearTimeout(this.restart.timer);
      await this.endBrowser('close');
      await flush(this).catch(() => log('Stopping with the server out of reach.'));
      await this.saving.saveLast().catch((error) => log('Stopping with site data unsaved.', error));
      await this.saving.interrupt();
      this.enter({ is: 'working' });
      this.uplink.stop();
      this.holdings.close();
    });
    return this.stopped;
  }

  private follow(): void {
    this.holdings.follow();
    const isUnwanted = this.saving.isRestoring && !this.holdings.holdsWanted;
    if (this.holding && (isUnwanted || !this.holdings.mayHandIn)) void this.saving.interrupt();
    this.conditions.changed();
  }

  private nudge(): void {
    if (this.life === 'running') this.converge().catch(() => {});
  }

  private async takeStep(): Promise<void> {
    this.phase = { is: 'working' };
    if (this.holdings.hasTrash) await this.holdings.emptyTrash();
    else if (this.holdings.holdsWanted) await this.startBrowser();
    else if (this.holding) await this.leave(this.holding);
    else await this.fetch();
  }

  private async startBrowser(): Promise<void> {
    const { holding, uplink } = this;
    const isCurrent = () =>
      uplink.state.is === 'down' || (uplink.state.is === 'up' && (holding?.replica.server.isSynced ?? true));
    await this.conditions.until(() => isCurrent() || !this.holdings.holdsWanted, CATCH_UP_MS);
    if (!this.holdings.holdsWanted) return;
    const { home, chrome } = this.settings;
    const adopted = await Browser.adopt(home, chrome, holding);
    const isCalledOff = () => !this.holdings.holdsWanted || this.life !== 'running';
    if (holding && !adopted) await this.saving.restore().catch((error) => isCalledOff() || Promise.reject(error));
    if (!adopted && isCalledOff()) return;
    this.watch(adopted ?? (await Browser.start(home, chrome, holding)));
    log('Chrome is running.');
  }

  private async leave(holding: Holding): Promise<void> {
    await this.endBrowser(this.holdings.mayHandIn ? 'close' : 'kill');
    const isOver = () => holding.replica.server.pending === 0 || !this.holdings.mayHandIn;
    const isCalledOff = () => this.holdings.holdsWanted || this.life !== 'running';
    const deadline = Date.now() + HAND_IN_MS;
    await this.conditions.until(() => isOver() || isCalledOff(), HAND_IN_MS);
    const trySave = () =>
      this.saving.save().then(
        () => true,
        () => !this.holdings.mayHandIn,
      );
    let isSaved = !this.holdings.holdsWanted && (await trySave());
    while (!isSaved && Date.now() < deadline && !(await this.conditions.until(isCalledOff, SAVE_RETRY_MS)))
      isSaved = await trySave();
    if (this.holdings.holdsWanted || (isCalledOff() && !(isOver() && isSaved))) return;
    if (this.holdings.hasUnsentChanges || !isSaved) this.losses++;
    await this.wipe();
  }

  private async fetch(): Promise<void> {
    const { uplink } = this;
    if (uplink.assignment.profile) this.saving.expect(uplink.assignment.profile.id);
    // Whatever was done with no profile stays out of this one.
    await this.wipe();
    const isOver = () =>
      !!this.holdings.incoming?.replica.server.isSynced ||
      uplink.state.is === 'down' ||
      this.holdings.holdsWanted ||
      this.life !== 'running';
    if (!(await this.conditions.until(isOver, FETCH_MS)))
      throw new Failure('The server did not send the profile in time; check it.');
    if (uplink.state.is === 'down' && !this.holdings.holdsWanted) throw uplink.state.reason;
    this.holdings.takeIncoming();
  }

  private async wipe(): Promise<void> {
    const { home, chrome } = this.settings;
    this.holdings.discard();
    await Promise.all([this.endBrowser('kill'), this.saving.interrupt()]);
    await (await Chrome.adopt(home.chrome, chrome))?.kill();
    await this.holdings.wipe();
    // The thread may have come back to the same profile meanwhile.
    this.follow();
  }

  private watch(browser: Browser | undefined): void {
    this.browser = browser;
    browser?.lost.then(() => {
      if (this.browser !== browser) return;
      log('Lost Chrome, and will bring it back.');
      this.enter({ is: 'working' });
      // If only the watcher has died, Chrome goes on running and is adopted again.
      this.serially(async () => this.browser === browser && this.endBrowser('release')).catch((error) =>
        log('Could not let go of Chrome.', error),
      );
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
    const holds = (this.holding ?? this.holdings.incoming)?.profile.id ?? null;
    // The server takes this as the orb's word that no other profile is on its disk (G2).
    const canVouch = !this.holdings.hasTrash && (this.holdings.holdsWanted || !this.holdings.incoming);
    if (this.uplink.state.is === 'up' && canVouch)
      this.uplink.send({ type: 'state', generation, holds, ready: this.isReady });
    this.conditions.changed();
  }
}
