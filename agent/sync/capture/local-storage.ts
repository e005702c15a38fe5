import pLimit from 'p-limit';
import type { Protocol } from 'puppeteer-core';
import { type Entry, isEntryKey, storageKeyIn } from '../../../shared/model/item.ts';
import { parseStorageKey, siteOfStorageKey } from '../../../shared/model/storage-key.ts';
import { whenDisconnected } from '../../chrome/cdp.ts';
import type { Page } from '../../chrome/pages.ts';
import { readLocalStorage } from '../../chrome-files/local-storage/store.ts';
import { LocalStorageTail, type OnFlushed } from '../../chrome-files/local-storage/tail.ts';
import { log } from '../../util/log.ts';
import type { Survey } from '../replica/differences.ts';
import { Floodgate } from './floodgate.ts';
import { type AreaContext, StorageArea } from './storage-area.ts';

/** Local storage by two ways: pages' events for speed, and Chrome's folder for the writes that they miss (L3). */
export class LocalStorageCapture {
  private readonly areas = new Map<string, StorageArea>();
  private readonly gates = new Set<Floodgate>();
  private readonly folderReads = pLimit(1);
  private readonly tail: LocalStorageTail;
  /** What is heard during the first survey waits, and is then a doubt like any other. */
  private phase: { is: 'surveying'; heard: (() => void)[] } | { is: 'live' } | { is: 'closing' } = {
    is: 'surveying',
    heard: [],
  };

  constructor(
    private readonly userDataDir: string,
    private readonly context: AreaContext,
  ) {
    const onFlushed: OnFlushed = (storageKey, name, value) => {
      const area = this.area(storageKey);
      // What Chrome flushes as it closes is newer than any event, and there is no page left to ask.
      if (this.phase.is === 'closing') area?.believe(name, value);
      else this.whenLive(() => area?.hearFlushed(name, value));
    };
    this.tail = new LocalStorageTail(userDataDir, onFlushed, () => this.whenLive(() => this.readDeparted()));
  }

  listenTo(page: Page): void {
    const { session } = page;
    const gate = new Floodgate(page);
    this.gates.add(gate);
    whenDisconnected(session, () => this.gates.delete(gate));
    const area = ({ storageKey, isLocalStorage }: Protocol.DOMStorage.StorageId) => {
      const heard = isLocalStorage && storageKey && this.phase.is === 'live' ? this.area(storageKey) : undefined;
      gate.count(heard);
      return heard;
    };
    session.on('DOMStorage.domStorageItemAdded', (event) =>
      area(event.storageId)?.hear(page, event.key, event.newValue, null),
    );
    session.on('DOMStorage.domStorageItemUpdated', (event) =>
      area(event.storageId)?.hear(page, event.key, event.newValue, event.oldValue),
    );
    session.on('DOMStorage.domStorageItemRemoved', (event) => area(event.storageId)?.hear(page, event.key, null));
    session.on('DOMStorage.domStorageItemsCleared', (event) => area(event.storageId)?.hearCleared(page));
  }

  goLive(): void {
    const heard = this.phase.is === 'surveying' ? this.phase.heard : [];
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

  /** What Chrome holds now, wherever its folder departs from the record. The folder alone may be a second behind. */
  async survey(): Promise<Survey> {
    const doubted = await this.departed();
    const items: Entry[] = [];
    for (const storageKey of doubted) {
      const entries = await this.area(storageKey)?.entries();
      if (!entries) doubted.delete(storageKey);
      for (const entry of entries ?? []) items.push(entry);
    }
    return { items, covers: (key) => isEntryKey(key) && doubted.has(storageKeyIn(key)) };
  }

  async settleDoubts(): Promise<void> {
    this.tail.catchUp();
    await this.folderReads(async () => {});
    const reads = [...this.gates].flatMap(({ unheard }) => unheard.map((area) => area.read()));
    await Promise.all([...reads, ...[...this.areas.values()].map((area) => area.settleDoubts())]);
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
    if (this.phase.is === 'surveying') this.phase.heard.push(hear);
    else if (this.phase.is === 'live') hear();
  }

  /** The storage keys under which Chrome's folder departs from the record. */
  private async departed(): Promise<Set<string>> {
    const flushed = await readLocalStorage(this.userDataDir);
    const departures = [...this.context.replica.compare({ items: flushed, covers: isEntryKey }).values()].flat();
    return new Set(departures.map(({ key }) => storageKeyIn(key)));
  }

  private readDeparted(): void {
    const readAll = async () => {
      for (const storageKey of await this.departed()) if (this.phase.is === 'live') await this.area(storageKey)?.read();
    };
    this.folderReads(readAll).catch((error) => log('Could not read the local storage folder.', error));
  }
}
