import { Chrome } from '../chrome/chrome.ts';
import type { ChromeSettings } from '../chrome/flags.ts';
import type { Home } from '../config/home.ts';
import { Failure } from '../util/failure.ts';
import { log } from '../util/log.ts';
import { LiveSync, seedFolder } from './live-sync.ts';
import type { LocalProfile } from './local-profile.ts';

/** A running Chrome, with live sync if the orb has a profile. */
export class Browser {
  private sync?: LiveSync;

  private constructor(readonly chrome: Chrome) {}

  static async start(home: Home, settings: ChromeSettings, localProfile: LocalProfile | undefined): Promise<Browser> {
    const seed = localProfile && (await seedFolder(home, localProfile));
    const chrome = await Chrome.start(home.chrome, settings);
    const browser = new Browser(chrome);
    try {
      browser.sync = localProfile && new LiveSync(chrome, localProfile, home);
      if (!seed) chrome.confirmRestored();
      await chrome.showTabs(await (seed && browser.sync ? browser.sync.seedChrome(seed) : chrome.openWindow()));
      return browser;
    } catch (error) {
      await browser.kill();
      throw error;
    }
  }

  /** Takes over the Chrome that an earlier agent left, if there is one. */
  static async adopt(
    home: Home,
    settings: ChromeSettings,
    localProfile: LocalProfile | undefined,
  ): Promise<Browser | undefined> {
    const chrome = await Chrome.adopt(home.chrome, settings);
    if (!chrome) return undefined;
    const browser = new Browser(chrome);
    try {
      browser.sync = localProfile && new LiveSync(chrome, localProfile, home);
      await browser.sync?.adopt();
      return browser;
    } catch (error) {
      // Restarting loses only the writes since the last agent ended. An unwatched Chrome would lose every later one.
      log('Could not take over the running Chrome, and will start a new one.', error);
      await browser.end(() => chrome.close());
      return undefined;
    }
  }

  /** Resolves when Chrome has ended, or can no longer be watched. */
  get lost(): Promise<void> {
    return Promise.race([this.chrome.disconnected, ...(this.sync ? [this.sync.capture.watcher.lost] : [])]);
  }

  get isConnected(): boolean {
    return this.chrome.isConnected;
  }

  get problems(): string[] {
    const { unportableSites = [], unreadableSites = [] } = this.sync?.capture.records ?? {};
    return [
      ...unportableSites.map(
        (site) =>
          `A sign-in of ${site} holds a key that cannot leave Chrome, so it travels with the saves; other orbs get it at their next start.`,
      ),
      ...unreadableSites.map(
        (site) =>
          `A database of ${site} does not open, so its sign-ins do not sync for now; close that site's tabs, or restart the agent.`,
      ),
    ];
  }

  /** Changes that are not in the queue yet: removals that may be no sign-out, and renewals under way. */
  get undecided(): number {
    return this.sync?.capture.undecided ?? 0;
  }

  /** Returns once the replica has everything that Chrome has done so far. */
  async settle(): Promise<void> {
    await this.sync?.capture.settle().catch(() => {});
  }

  async settleRecords(site: string): Promise<void> {
    await this.sync?.capture.settleRecords(site).catch(() => {});
  }

  async check(url: string): Promise<{ isLoginPage: boolean; status: number }> {
    if (!this.sync) throw new Failure('Chrome is restarting; try again.');
    return this.sync.capture.check(url);
  }

  /** Ends Chrome cleanly, and queues what it writes as it ends. */
  async close(): Promise<void> {
    await this.settle();
    await this.end(() => this.chrome.close());
  }

  async kill(): Promise<void> {
    await this.end(() => this.chrome.kill());
  }

  /** Stops watching Chrome. If it no longer answers, its processes are ended. */
  async release(): Promise<void> {
    await this.end(async () => ((await this.chrome.answers()) ? this.chrome.cdp.dispose() : this.chrome.close()));
  }

  private async end(endChrome: () => Promise<void>): Promise<void> {
    const { sync } = this;
    this.sync = undefined;
    await (sync ? sync.end(endChrome) : endChrome());
  }
}
