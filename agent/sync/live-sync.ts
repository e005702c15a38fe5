import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { type Cookie, type Item, keyOf, type LocalStorageEntry } from '../../shared/model/item.ts';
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
import type { LocalProfile } from './local-profile.ts';
import type { Write } from './replica/evidence/burst.ts';

const isEntry = (item: Item): item is LocalStorageEntry => item.kind === 'entry';
const LOOPBACK = new NeverSync([], { loopback: true });

/** The items to put into a new Chrome process. */
export interface Seed {
  items: Item[];
  recordStorageKeys: string[];
}

/** Writes local storage into the folder, before Chrome starts. */
export async function seedFolder(home: Home, { replica }: LocalProfile): Promise<Seed> {
  // Read first: `restart` forgets the IndexedDB records that were removed since Chrome last ran.
  const { recordStorageKeys } = replica;
  const items = replica.restart();
  await seedLocalStorage(home.chrome, items.filter(isEntry), replica.neverSync);
  return { items, recordStorageKeys };
}

/** Connects one Chrome to the orb's profile: it seeds a new Chrome or adopts a running one, and then syncs live. */
export class LiveSync {
  readonly capture: Capture;
  private readonly applier: Applier;

  constructor(
    private readonly chrome: Chrome,
    private readonly localProfile: LocalProfile,
    private readonly home: Home,
  ) {
    this.capture = new Capture(chrome, localProfile.replica, localProfile.step);
    this.applier = new Applier(chrome, this.capture, localProfile.replica, localProfile.step);
  }

  /** Writes the cookies into a Chrome that has no window yet, and verifies the whole seed (P2). Returns its blank tab. */
  async seedChrome({ items, recordStorageKeys }: Seed): Promise<string> {
    const { chrome, capture, localProfile } = this;
    rmSync(this.home.ownLoopback, { force: true });
    this.markOwnLoopback();
    const cookies = items.filter((item) => item.kind === 'cookie');
    const [extensionId] = await Promise.all([
      loadExtension(chrome.cdp, this.home.extension),
      this.restoreCookies(cookies),
    ]);
    const blankTab = await chrome.openWindow();
    const [jar] = await Promise.all([
      capture.openWatcher(extensionId).then(() => capture.scanCookies()),
      this.checkLocalStorage(items.filter(isEntry)),
    ]);
    for (const [site, writes] of localProfile.replica.compare(jar)) this.noteRestored(site, writes);

    // Until the records are corrected, another agent must not adopt this Chrome: it would take an old token for a
    // login.
    await capture.records.restore(recordStorageKeys, () => chrome.confirmRestored());
    await capture.collector.drained();
    localProfile.step();
    await this.goLive();
    return blankTab;
  }

  /** Sends what changed in a Chrome that ran on without an agent (L3). */
  async adopt(): Promise<void> {
    const {
      chrome,
      capture,
      localProfile: { replica },
    } = this;
    this.markOwnLoopback();
    const extensionId = await loadExtension(chrome.cdp, this.home.extension);
    const { targetInfos } = await chrome.cdp.send('Target.getTargets', { filter: [{ type: 'page' }] });
    // A hidden page needs an ordinary one to exist.
    if (targetInfos.length === 0) await chrome.openWindow();
    await capture.openWatcher(extensionId);
    const storage = await capture.storage.scan();
    const jar = await capture.scanCookies();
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

  /** Ends Chrome, and queues what it writes as it ends. */
  async end(endChrome: () => Promise<void>): Promise<void> {
    this.localProfile.writer = undefined;
    this.applier.stop();
    this.capture.beginClosing();
    await endChrome();
    await this.capture.close();
  }

  private get keepsLoopback(): boolean {
    return this.localProfile.replica.neverSync.excludesHost('localhost');
  }

  private markOwnLoopback(): void {
    if (this.keepsLoopback) writeFileSync(this.home.ownLoopback, '');
  }

  /**
   * Loopback hosts sync again, so their absence from this Chrome is not a sign-out (X3). Queues the other hosts'
   * changes, and then throws, so that a new Chrome is started.
   */
  private async adoptAllButLoopback(writes: Map<string, Write[]>, writtenStorageKeys: string[]): Promise<never> {
    const { capture, localProfile } = this;
    const { replica } = localProfile;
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
    localProfile.step();
    throw new Failure('Loopback hosts sync again, so Chrome must be restarted.', 'loopback_changed');
  }

  /** What Chrome kept from its last run may have been signed out since. */
  private async restoreCookies(cookies: Cookie[]): Promise<void> {
    const wanted = new Map(cookies.map((cookie) => [keyOf(cookie), cookie.value]));
    const isStale = (cookie: Cookie) =>
      !this.localProfile.replica.neverSync.excludes(cookie) && wanted.get(keyOf(cookie)) !== cookie.value;
    const stale = (await readCookies(this.chrome.cdp)).filter(isStale);
    await writeCookies(this.chrome.cdp, [...stale.map(expired), ...cookies]);
  }

  /** A Chrome that ignored the seeded store would show older values, or later seem to have removed them all. */
  private async checkLocalStorage(entries: LocalStorageEntry[]): Promise<void> {
    const sample = entries.findLast(({ storageKey }) => !storageKey.includes('^')) ?? entries[0];
    const area = sample && this.capture.storage.area(sample.storageKey);
    if (!area) return;
    const valuesOf = (all: LocalStorageEntry[]) => new Map(all.map(({ name, value }) => [name, value]));
    const written = entries.filter(({ storageKey }) => storageKey === area.storageKey);
    if (isDeepStrictEqual(valuesOf(await area.entries()), valuesOf(written))) return;
    throw new Failure(
      'This Chrome does not read the local storage that was restored into it; check AMP_PROFILE_CHROME_ARGS, or upgrade amp-profile.',
    );
  }

  /** An item that is missing after a restore was refused or evicted by Chrome, not removed by the site (L5). */
  private noteRestored(site: string, found: Write[]): void {
    const writes = found.map((write): Write => (write.item ? write : { ...write, isDropped: true }));
    this.localProfile.replica.observe({ site, writes, cause: { by: 'unknown' } });
  }

  private async goLive(): Promise<void> {
    await this.capture.goLive();
    this.localProfile.writer = this.applier;
    this.localProfile.step();
  }
}
