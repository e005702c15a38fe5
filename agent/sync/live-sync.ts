import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { type Cookie, type Entry, type Item, keyOf } from '../../shared/model/item.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import type { Chrome } from '../chrome/chrome.ts';
import { expired, readCookies, writeCookies } from '../chrome/cookie-jar.ts';
import { loadExtension } from '../chrome/watcher.ts';
import { databasesWrittenSince } from '../chrome-files/indexeddb/written-databases.ts';
import { seedLocalStorage } from '../chrome-files/local-storage/store.ts';
import type { Home } from '../config/home.ts';
import { Failure } from '../util/failure.ts';
import { Applier } from './apply/applier.ts';
import { Capture } from './capture/capture.ts';
import type { Holding } from './local-profile.ts';
import type { Write } from './replica/burst.ts';

const isEntry = (item: Item): item is Entry => item.kind === 'entry';
const LOOPBACK = new NeverSync([], { loopback: true });

/** What a new Chrome process must be given. */
export interface Seed {
  items: Item[];
  recordStorageKeys: string[];
}

/** The part of a restore that is done before Chrome starts. */
export async function seedFolder(home: Home, { replica }: Holding): Promise<Seed> {
  // Asked before the restart, which forgets the records that have been removed since Chrome last ran.
  const { recordStorageKeys } = replica;
  const items = replica.restart();
  await seedLocalStorage(home.chrome, items.filter(isEntry), replica.neverSync);
  return { items, recordStorageKeys };
}

/** Ties one Chrome to the profile that the orb holds: by a restore or an adoption, and then live. */
export class LiveSync {
  readonly capture: Capture;
  private readonly applier: Applier;

  constructor(
    private readonly chrome: Chrome,
    private readonly holding: Holding,
    private readonly home: Home,
  ) {
    this.capture = new Capture(chrome, holding.replica, holding.step);
    this.applier = new Applier(chrome, this.capture, holding.replica, holding.step);
  }

  /** Completes a Chrome that has no window yet, and checks it (P2). Returns its blank tab. */
  async restore({ items, recordStorageKeys }: Seed): Promise<string> {
    const { chrome, capture, holding } = this;
    rmSync(this.home.ownLoopback, { force: true });
    this.markOwnLoopback();
    const cookies = items.filter((item) => item.kind === 'cookie');
    const [extensionId] = await Promise.all([
      loadExtension(chrome.cdp, this.home.extension),
      this.restoreCookies(cookies),
    ]);
    const blankTab = await chrome.openWindow();
    const [jar] = await Promise.all([
      capture.openWatcher(extensionId).then(() => capture.surveyCookies()),
      this.checkLocalStorage(items.filter(isEntry)),
    ]);
    for (const [site, writes] of holding.replica.compare(jar)) this.noteRestored(site, writes);

    // Until then a next agent must restore this Chrome anew: by adopting it, it would take an old token for a login.
    await capture.records.restore(recordStorageKeys, () => chrome.confirmRestored());
    await capture.collector.drained();
    holding.step();
    await this.goLive();
    return blankTab;
  }

  /** Sends what changed in a Chrome that ran on without an agent (L3). */
  async adopt(): Promise<void> {
    const {
      chrome,
      capture,
      holding: { replica },
    } = this;
    this.markOwnLoopback();
    const extensionId = await loadExtension(chrome.cdp, this.home.extension);
    const { targetInfos } = await chrome.cdp.send('Target.getTargets', { filter: [{ type: 'page' }] });
    // A hidden page needs an ordinary one to exist.
    if (targetInfos.length === 0) await chrome.openWindow();
    await capture.openWatcher(extensionId);
    const storage = await capture.storage.survey();
    const jar = await capture.surveyCookies();
    const writes = replica.compare({
      items: [...jar.items, ...storage.items],
      covers: (key) => jar.covers(key) || storage.covers(key),
    });
    const written = databasesWrittenSince(chrome.userDataDir, chrome.restoredAt);
    if (!this.keepsLoopback && existsSync(this.home.ownLoopback)) return this.adoptAllButLoopback(writes, written);
    replica.adopt(writes);
    await this.goLive();
    for (const storageKey of [...replica.recordStorageKeys, ...written]) capture.records.area(storageKey)?.hear();
  }

  /** Takes in what Chrome writes on its way out. */
  async end(endChrome: () => Promise<void>): Promise<void> {
    this.holding.writer = undefined;
    this.applier.stop();
    this.capture.beginClosing();
    await endChrome();
    await this.capture.close();
  }

  private get keepsLoopback(): boolean {
    return this.holding.replica.neverSync.excludesHost('localhost');
  }

  private markOwnLoopback(): void {
    if (this.keepsLoopback) writeFileSync(this.home.ownLoopback, '');
  }

  /**
   * Loopback syncs again, and what this Chrome lacks of it is no sign-out (X3). This takes in the other hosts' changes,
   * and then throws, so that a new Chrome is restored.
   */
  private async adoptAllButLoopback(writes: Map<string, Write[]>, writtenStorageKeys: string[]): Promise<never> {
    const { capture, holding } = this;
    const { replica } = holding;
    for (const [site, ofSite] of writes) {
      const isLoopback = ({ key, item }: Write) => {
        const subject = item ?? replica.recorded(site, key);
        return !!subject && LOOPBACK.excludes(subject);
      };
      writes.set(
        site,
        ofSite.filter((write) => !isLoopback(write)),
      );
    }
    replica.adopt(writes);
    for (const storageKey of [...replica.recordStorageKeys, ...writtenStorageKeys])
      if (!LOOPBACK.excludesStorageKey(storageKey)) capture.records.area(storageKey)?.hear();
    await capture.records.settled();
    await capture.collector.drained();
    holding.step();
    throw new Failure('Loopback hosts sync again, so Chrome must be restarted.', 'loopback_changed');
  }

  /** What Chrome kept from its last run may have been signed out since. */
  private async restoreCookies(cookies: Cookie[]): Promise<void> {
    const wanted = new Map(cookies.map((cookie) => [keyOf(cookie), cookie.value]));
    const isStale = (cookie: Cookie) =>
      !this.holding.replica.neverSync.excludes(cookie) && wanted.get(keyOf(cookie)) !== cookie.value;
    const stale = (await readCookies(this.chrome.cdp)).filter(isStale);
    await writeCookies(this.chrome.cdp, [...stale.map(expired), ...cookies]);
  }

  /** A Chrome that ignored the seeded store would show older values, or later seem to have removed them all. */
  private async checkLocalStorage(entries: Entry[]): Promise<void> {
    const sample = entries.findLast(({ storageKey }) => !storageKey.includes('^')) ?? entries[0];
    const area = sample && this.capture.storage.area(sample.storageKey);
    if (!area) return;
    const valuesOf = (all: Entry[]) => new Map(all.map(({ name, value }) => [name, value]));
    const written = entries.filter(({ storageKey }) => storageKey === area.storageKey);
    if (isDeepStrictEqual(valuesOf(await area.entries()), valuesOf(written))) return;
    throw new Failure(
      'This Chrome does not read the local storage that was restored into it; check AMP_PROFILE_CHROME_ARGS, or upgrade amp-profile.',
    );
  }

  /** What is missing after a restore, Chrome refused or evicted (L5). */
  private noteRestored(site: string, found: Write[]): void {
    const writes = found.map((write): Write => (write.item ? write : { ...write, lapsed: true }));
    this.holding.replica.observe({ site, writes, cause: { by: 'unknown' } });
  }

  private async goLive(): Promise<void> {
    await this.capture.goLive();
    this.holding.writer = this.applier;
    this.holding.step();
  }
}
