import type { CDPSession } from 'puppeteer-core';
import { siteOfStorageKey } from '../../shared/model/storage-key.ts';
import type { Page } from '../chrome/pages.ts';
import { storageKeyOf } from '../chrome/records.ts';
import { RecordArea } from './record-area.ts';
import type { AreaContext } from './storage-area.ts';

/** Sign-ins in IndexedDB (M12). Chrome reports changes only for the storage keys that it is asked about. */
export class RecordCapture {
  private readonly areas = new Map<string, RecordArea>();
  private isLive = false;

  constructor(
    private readonly session: CDPSession,
    private readonly context: AreaContext,
    onStoresChanged: (area: RecordArea) => void,
  ) {
    const heard = (storageKey: string) => (this.isLive ? this.areas.get(storageKey) : undefined);
    session.on('Storage.indexedDBContentUpdated', ({ storageKey, databaseName, objectStoreName }) =>
      heard(storageKey)?.hear({ database: databaseName, store: objectStoreName }),
    );
    session.on('Storage.indexedDBListUpdated', ({ storageKey }) => {
      const area = heard(storageKey);
      area?.hear();
      area?.settled().then(() => onStoresChanged(area));
    });
  }

  /** Sites with a sign-in that cannot sync live. */
  get unportableSites(): string[] {
    return [...new Set([...this.areas.values()].flatMap(({ site, hasUnportable }) => (hasUnportable ? [site] : [])))];
  }

  /** Starts to follow a storage key. Undefined for one that does not sync. */
  area(storageKey: string): RecordArea | undefined {
    if (this.context.replica.neverSync.excludesStorageKey(storageKey)) return undefined;
    const known = this.areas.get(storageKey);
    if (known) return known;
    const track = (isOn: boolean) =>
      this.session.send(isOn ? 'Storage.trackIndexedDBForStorageKey' : 'Storage.untrackIndexedDBForStorageKey', {
        storageKey,
      });
    const area = new RecordArea(storageKey, siteOfStorageKey(storageKey) ?? '', this.context, track);
    this.areas.set(storageKey, area);
    track(true).catch(() => {});
    return area;
  }

  /** Call when a page has a new document. Only it can tell which partition it is in. */
  follow(page: Page): void {
    if (page.url.startsWith('http'))
      storageKeyOf(page).then(
        (storageKey) => this.area(storageKey),
        () => {},
      );
  }

  goLive(): void {
    this.isLive = true;
  }

  async settled(site?: string): Promise<void> {
    await Promise.all([...this.areas.values()].map((area) => (!site || area.site === site) && area.settled()));
  }

  stop(): void {
    this.isLive = false;
    for (const area of this.areas.values()) area.stop();
  }
}
