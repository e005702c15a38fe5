import pLimit from 'p-limit';
import type { Protocol } from 'puppeteer-core';
import { isEntryKey, type LocalStorageEntry, storageKeyIn } from '../../../shared/model/item.ts';
import { parseStorageKey, siteOfStorageKey } from '../../../shared/model/storage-key.ts';
import { whenDisconnected } from '../../chrome/cdp.ts';
import type { Page } from '../../chrome/pages.ts';
import { readLocalStorage } from '../../chrome-files/local-storage/store.ts';
import { LocalStorageTail, type OnFlushed } from '../../chrome-files/local-storage/tail.ts';
import { log } from '../../util/log.ts';
import type { ChromeScan } from '../replica/site/differences.ts';
import { type AreaContext, StorageArea } from './storage-area.ts';
import { StorageEventThrottle } from './storage-event-throttle.ts';

/** Observes local storage in two ways: CDP events, which are fast, and Chrome's files, which miss no write (L3). */
export class LocalStorageCapture {
  private readonly areas = new Map<string, StorageArea>();
  private readonly throttles = new Set<StorageEventThrottle>();
  private readonly folderReads = pLimit(1);
  private readonly tail: LocalStorageTail;
  /** Writes found in the files during the first scan are queued until it has finished. */
  private phase: { is: 'scanning'; heard: (() => void)[] } | { is: 'live' } | { is: 'closing' } = {
    is: 'scanning',
    heard: [],
  };

  constructor(
    private readonly userDataDir: string,
    private readonly context: AreaContext,
  ) {
    const onFlushed: OnFlushed = (storageKey, name, value) => {
      const area = this.area(storageKey);
      // What Chrome flushes as it closes is newer than any event, and there is no page left to ask.
      if (this.phase.is === 'closing') area?.reportValue(name, value);
      else this.whenLive(() => area?.onFlushed(name, value));
    };
    this.tail = new LocalStorageTail(userDataDir, onFlushed, () => this.whenLive(() => this.readDiffering()));
  }

  listenTo(page: Page): void {
    const { session } = page;
    const throttle = new StorageEventThrottle(page);
    this.throttles.add(throttle);
    whenDisconnected(session, () => this.throttles.delete(throttle));
    const area = ({ storageKey, isLocalStorage }: Protocol.DOMStorage.StorageId) => {
      const heard = isLocalStorage && storageKey && this.phase.is === 'live' ? this.area(storageKey) : undefined;
      throttle.count(heard);
      return heard;
    };
    session.on('DOMStorage.domStorageItemAdded', (event) =>
      area(event.storageId)?.onWrite(page, event.key, event.newValue, null),
    );
    session.on('DOMStorage.domStorageItemUpdated', (event) =>
      area(event.storageId)?.onWrite(page, event.key, event.newValue, event.oldValue),
    );
    session.on('DOMStorage.domStorageItemRemoved', (event) => area(event.storageId)?.onWrite(page, event.key, null));
    session.on('DOMStorage.domStorageItemsCleared', (event) => area(event.storageId)?.onCleared(page));
  }

  goLive(): void {
    const heard = this.phase.is === 'scanning' ? this.phase.heard : [];
    this.phase = { is: 'live' };
    for (const hear of heard) hear();
  }

  /** Undefined for storage that does not sync. */
  area(storageKey: string): StorageArea | undefined {
    if (this.context.replica.neverSync.excludesStorageKey(storageKey)) return undefined;
    const known = this.areas.get(storageKey);
    if (known) return known;
    const area = new StorageArea(
      storageKey,
      siteOfStorageKey(storageKey) ?? '',
      parseStorageKey(storageKey)?.origin ?? '',
      this.context,
    );
    this.areas.set(storageKey, area);
    return area;
  }

  /** Reads from Chrome each storage key whose files differ from the known values. The files alone may lag by a second. */
  async scan(): Promise<ChromeScan> {
    const differing = await this.differingStorageKeys();
    const items: LocalStorageEntry[] = [];
    for (const storageKey of differing) {
      const entries = await this.area(storageKey)?.entries();
      if (!entries) differing.delete(storageKey);
      for (const entry of entries ?? []) items.push(entry);
    }
    return { items, covers: (key) => isEntryKey(key) && differing.has(storageKeyIn(key)) };
  }

  async resolveMismatches(): Promise<void> {
    this.tail.catchUp();
    await this.folderReads(async () => {});
    const reads = [...this.throttles].flatMap(({ mutedAreas }) => mutedAreas.map((area) => area.read()));
    await Promise.all([...reads, ...[...this.areas.values()].map((area) => area.resolveMismatches())]);
  }

  /** Chrome is about to end, or has. */
  beginClosing(): void {
    if (this.phase.is !== 'live') return;
    this.tail.catchUp();
    for (const area of this.areas.values()) area.stop();
    this.phase = { is: 'closing' };
  }

  /** Call when Chrome has ended, to take in its last flush. */
  close(): void {
    this.tail.catchUp();
    this.tail.close();
    for (const area of this.areas.values()) area.stop();
  }

  private whenLive(hear: () => void): void {
    if (this.phase.is === 'scanning') this.phase.heard.push(hear);
    else if (this.phase.is === 'live') hear();
  }

  /** The storage keys whose values in Chrome's files differ from the known ones. */
  private async differingStorageKeys(): Promise<Set<string>> {
    const flushed = await readLocalStorage(this.userDataDir);
    const differing = [...this.context.replica.compare({ items: flushed, covers: isEntryKey }).values()].flat();
    return new Set(differing.map(({ key }) => storageKeyIn(key)));
  }

  private readDiffering(): void {
    const readAll = async () => {
      for (const storageKey of await this.differingStorageKeys())
        if (this.phase.is === 'live') await this.area(storageKey)?.read();
    };
    this.folderReads(readAll).catch((error) => log('Could not read the local storage folder.', error));
  }
}
