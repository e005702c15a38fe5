import { type Cookie, type Entry, type Item, keyOf } from '../../shared/model/item.ts';
import { isRecordMark } from '../../shared/model/record.ts';
import { Applier } from '../apply/applier.ts';
import { Capture } from '../capture/capture.ts';
import { Chrome } from '../chrome/chrome.ts';
import { expired, readCookies, writeCookies } from '../chrome/cookie-jar.ts';
import type { ChromeSettings } from '../chrome/flags.ts';
import { loadExtension } from '../chrome/watcher.ts';
import { seedLocalStorage } from '../disk/local-storage.ts';
import { databasesWrittenSince } from '../disk/written-databases.ts';
import { Failure } from '../failure.ts';
import { log } from '../log.ts';
import type { Write } from '../replica/burst.ts';
import type { Holding } from './holding.ts';
import type { Home } from './home.ts';

const isCookie = (item: Item): item is Cookie => item.kind === 'cookie';
const isEntry = (item: Item): item is Entry => item.kind === 'entry';

/** What Chrome kept from its last run may have been signed out since. */
async function restoreCookies({ cdp }: Chrome, { replica }: Holding, cookies: Cookie[]): Promise<void> {
  const wanted = new Map(cookies.map((cookie) => [keyOf(cookie), cookie.value]));
  const stale = (await readCookies(cdp)).filter(
    (cookie) => !replica.neverSync.excludes(cookie) && wanted.get(keyOf(cookie)) !== cookie.value,
  );
  await writeCookies(cdp, [...stale.map(expired), ...cookies]);
}

/** A Chrome that ignored the seeded store would later seem to have removed all of it. */
async function checkLocalStorage(capture: Capture, entries: Entry[]): Promise<void> {
  const sample = entries.findLast(({ storageKey }) => !storageKey.includes('^')) ?? entries[0];
  const found = sample && (await capture.storage.area(sample.storageKey)?.entries());
  if (!found || found.some(({ name }) => name === sample.name)) return;
  throw new Failure(
    'This Chrome does not read the local storage that was restored into it; check AMP_PROFILE_CHROME_ARGS, or upgrade amp-profile.',
  );
}

/** A running Chrome, kept in step with the profile that the orb holds, if it holds one. */
export class Browser {
  private sync?: { holding: Holding; capture: Capture; applier: Applier };

  private constructor(readonly chrome: Chrome) {}

  /** Starts a Chrome that is complete before its first page loads (P2). */
  static async start(home: Home, settings: ChromeSettings, holding: Holding | undefined): Promise<Browser> {
    // Asked before the restart, which forgets the records that have been removed since Chrome last ran.
    const recordStorageKeys = holding?.replica.recordStorageKeys ?? [];
    const items = holding?.replica.restart() ?? [];
    if (holding) await seedLocalStorage(home.chrome, items.filter(isEntry), holding.replica.neverSync);
    const browser = new Browser(await Chrome.start(home.chrome, settings));
    const { chrome } = browser;
    try {
      const [extensionId] = holding
        ? await Promise.all([
            loadExtension(chrome.cdp, home.extension),
            restoreCookies(chrome, holding, items.filter(isCookie)),
          ])
        : [];
      const blankTab = await chrome.openWindow();
      if (holding && extensionId) await browser.confirmRestore(holding, extensionId, items.filter(isEntry));
      await browser.restoreRecords(recordStorageKeys, items);
      chrome.confirmRestored();
      await browser.goLive();
      await chrome.showTabs(blankTab);
      return browser;
    } catch (error) {
      await browser.kill();
      throw error;
    }
  }

  /** Takes over the Chrome that an earlier agent left, and sends what changed in it meanwhile (L3). */
  static async adopt(home: Home, settings: ChromeSettings, holding: Holding | undefined): Promise<Browser | undefined> {
    const chrome = await Chrome.adopt(home.chrome, settings);
    if (!chrome) return undefined;
    const browser = new Browser(chrome);
    try {
      if (holding) await browser.catchUp(holding, await loadExtension(chrome.cdp, home.extension));
      await browser.goLive();
      browser.lookAtRecords();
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

  get problems(): string[] {
    return (this.sync?.capture.records.unportableSites ?? []).map(
      (site) =>
        `A sign-in of ${site} holds a key that cannot leave Chrome, so it travels with the saves; other orbs get it at their next start.`,
    );
  }

  /** Returns once the replica has everything that Chrome has done so far. */
  async settle(): Promise<void> {
    await this.sync?.capture.settle().catch(() => {});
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

  private listen(holding: Holding): Capture {
    const capture = new Capture(this.chrome, holding.replica, holding.step);
    this.sync = { holding, capture, applier: new Applier(this.chrome, capture, holding.replica, holding.step) };
    return capture;
  }

  private async confirmRestore(holding: Holding, extensionId: string, entries: Entry[]): Promise<void> {
    const capture = this.listen(holding);
    const [jar] = await Promise.all([
      capture.openWatcher(extensionId).then(() => capture.surveyCookies()),
      checkLocalStorage(capture, entries),
    ]);
    for (const [site, found] of holding.replica.compare(jar)) {
      // What is missing now, Chrome refused or evicted (L5).
      const writes = found.map((write): Write => (write.item ? write : { ...write, lapsed: true }));
      holding.replica.observe({ site, writes, cause: { by: 'unknown' } });
    }
    holding.step();
  }

  /** Live records win over the saves that have just been restored (M7, M12). */
  private async restoreRecords(storageKeys: string[], items: Item[]): Promise<void> {
    if (!this.sync) return;
    const { capture, holding } = this.sync;
    const records = items.filter((item) => item.kind === 'record').filter((record) => !isRecordMark(record));
    for (const area of storageKeys.flatMap((storageKey) => capture.records.area(storageKey) ?? [])) {
      const refused = await area.restore(records.filter(({ storageKey }) => storageKey === area.storageKey));
      const writes = refused.map((record): Write => ({ key: keyOf(record), item: null, lapsed: true }));
      holding.replica.observe({ site: area.site, writes, cause: { by: 'unknown' } });
    }
    holding.step();
  }

  private lookAtRecords(): void {
    if (!this.sync) return;
    const written = databasesWrittenSince(this.chrome.userDataDir, this.chrome.restoredAt);
    for (const storageKey of [...this.sync.holding.replica.recordStorageKeys, ...written])
      this.sync.capture.records.area(storageKey)?.hear();
  }

  private async catchUp(holding: Holding, extensionId: string): Promise<void> {
    const { targetInfos } = await this.chrome.cdp.send('Target.getTargets', { filter: [{ type: 'page' }] });
    // A hidden page needs an ordinary one to exist.
    if (targetInfos.length === 0) await this.chrome.openWindow();
    const capture = this.listen(holding);
    await capture.openWatcher(extensionId);
    const storage = await capture.storage.survey();
    const jar = await capture.surveyCookies();
    holding.replica.adopt(
      holding.replica.compare({
        items: [...jar.items, ...storage.items],
        covers: (key) => jar.covers(key) || storage.covers(key),
      }),
    );
  }

  private async goLive(): Promise<void> {
    if (!this.sync) return;
    const { holding, capture, applier } = this.sync;
    await capture.goLive();
    holding.writer = (site, orders) => applier.write(site, orders);
    holding.step();
  }

  private async end(endChrome: () => Promise<void>): Promise<void> {
    const { holding, capture, applier } = this.sync ?? {};
    this.sync = undefined;
    if (holding) holding.writer = undefined;
    applier?.stop();
    capture?.beginClosing();
    await endChrome();
    await capture?.close();
  }
}
