import type { CDPSession } from 'puppeteer-core';
import { siteOfStorageKey } from '../../../shared/model/storage-key.ts';
import type { Page } from '../../chrome/pages.ts';
import { storageKeyOf } from '../../chrome/records.ts';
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
    return this.sitesWhere(({ hasUnportable }) => hasUnportable);
  }

  /** Sites with a database that keeps failing, so that its sign-ins do not sync for now. */
  get unreadableSites(): string[] {
    return this.sitesWhere(({ isUnreadable }) => isUnreadable);
  }

  /**
   * Live records win over the saves that have just been restored (M7, M12). A database that does not open holds this
   * up only for a while. `onChecked` is called once all of them have been corrected, which may be after the return.
   */
  async restore(storageKeys: string[], onChecked: () => void): Promise<void> {
    const areas = storageKeys.flatMap((storageKey) => this.area(storageKey) ?? []);
    let isWaiting = false;
    const onCheckedLate = () => isWaiting && areas.every(({ isChecked }) => isChecked) && onChecked();
    let mayWait = true;
    for (const area of areas) {
      await area.restore({ mayWait, onCheckedLate });
      mayWait &&= area.isChecked;
    }
    isWaiting = true;
    onCheckedLate();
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
        (storageKey) => {
          const area = this.area(storageKey);
          // The page may be about to use a signed-out token.
          if (area?.isChecked === false) area.hear();
        },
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

  private sitesWhere(holds: (area: RecordArea) => boolean): string[] {
    return [...new Set([...this.areas.values()].filter(holds).map(({ site }) => site))];
  }
}
