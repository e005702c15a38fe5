import { Chrome } from '../chrome/chrome.ts';
import type { ChromeSettings } from '../chrome/flags.ts';
import type { Home } from '../config/home.ts';
import { log } from '../util/log.ts';
import { LiveSync, seedFolder } from './live-sync.ts';
import type { Holding } from './local-profile.ts';

/** A running Chrome, kept in step with the profile that the orb holds, if it holds one. */
export class Browser {
  private sync?: LiveSync;

  private constructor(readonly chrome: Chrome) {}

  static async start(home: Home, settings: ChromeSettings, holding: Holding | undefined): Promise<Browser> {
    const seed = holding && (await seedFolder(home, holding));
    const chrome = await Chrome.start(home.chrome, settings);
    const browser = new Browser(chrome);
    try {
      browser.sync = holding && new LiveSync(chrome, holding, home);
      if (!seed) chrome.confirmRestored();
      await chrome.showTabs(await (seed && browser.sync ? browser.sync.restore(seed) : chrome.openWindow()));
      return browser;
    } catch (error) {
      await browser.kill();
      throw error;
    }
  }

  /** Takes over the Chrome that an earlier agent left, if there is one. */
  static async adopt(home: Home, settings: ChromeSettings, holding: Holding | undefined): Promise<Browser | undefined> {
    const chrome = await Chrome.adopt(home.chrome, settings);
    if (!chrome) return undefined;
    const browser = new Browser(chrome);
    try {
      browser.sync = holding && new LiveSync(chrome, holding, home);
      await browser.sync?.adopt();
      return browser;
    } catch (error) {
      // A new Chrome loses only what was written since the last agent; one that cannot be watched would lose more.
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

  /** Removals that are not in the queue yet, since they may turn out to be no sign-out. */
  get undecided(): number {
    return this.sync?.capture.collector.undecided ?? 0;
  }

  /** Returns once the replica has everything that Chrome has done so far. */
  async settle(): Promise<void> {
    await this.sync?.capture.settle().catch(() => {});
  }

  async settleRecords(site: string): Promise<void> {
    await this.sync?.capture.settleRecords(site).catch(() => {});
  }

  /** Ends Chrome in good order, and takes in what it writes on its way out. */
  async close(): Promise<void> {
    await this.settle();
    await this.end(() => this.chrome.close());
  }

  async kill(): Promise<void> {
    await this.end(() => this.chrome.kill());
  }

  /** Lets go of a Chrome that goes on running, or cleans up after one that is ending. */
  async release(): Promise<void> {
    await this.end(async () => ((await this.chrome.answers()) ? this.chrome.cdp.dispose() : this.chrome.close()));
  }

  private async end(endChrome: () => Promise<void>): Promise<void> {
    const { sync } = this;
    this.sync = undefined;
    await (sync ? sync.end(endChrome) : endChrome());
  }
}
