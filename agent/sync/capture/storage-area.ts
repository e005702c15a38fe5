import pLimit from 'p-limit';
import type { CDPSession } from 'puppeteer-core';
import { keyOf, type LocalStorageEntry } from '../../../shared/model/item.ts';
import type { Page, Pages } from '../../chrome/pages.ts';
import type { StoragePage } from '../../chrome/storage-page.ts';
import { log } from '../../util/log.ts';
import type { Replica } from '../replica/replica.ts';
import type { Collector } from './collector.ts';

/** How long a page stays the primary one after its last event. Other pages report the same write well within this. */
const PRIMARY_MS = 150;
/** Chrome flushes a second after a write, so until then the folder is expected to be behind. */
const FLUSH_MS = 1300;
/** A page that has just answered is not asked again whether it is stuck. */
const FRESH_MS = 1000;
const [READ_ATTEMPTS, READ_RETRY_MS] = [5, 1000];

export interface AreaContext {
  replica: Replica;
  collector: Collector;
  pages: Pages;
  storagePage: StoragePage;
}

/**
 * The local storage of one storage key. Every page of the origin reports every write, each with its own delay, and the
 * files show it a second later. So only the events of one primary page are trusted, as long as each starts from the
 * known value. Conflicting events trigger a fresh read.
 */
export class StorageArea {
  private primaryPage?: Page;
  private heardAt = 0;
  private readonly mismatches = new Map<string, { value: string | null; dueAt: number }>();
  private timer?: { handle: NodeJS.Timeout; dueAt: number };
  private readonly serially = pLimit(1);
  private isStopped = false;
  private nextRead?: Promise<void>;

  constructor(
    readonly storageKey: string,
    readonly site: string,
    private readonly origin: string,
    private readonly context: AreaContext,
  ) {}

  get storageId() {
    return { storageKey: this.storageKey, isLocalStorage: true };
  }

  /** `old` is undefined where Chrome does not give it. */
  onWrite(page: Page, name: string, value: string | null, old?: string | null): void {
    const known = this.known(name);
    if (!this.claimPrimary(page)) {
      this.mismatch(name, value, PRIMARY_MS);
    } else if (value === known || (old !== undefined && old !== known)) {
      this.mismatch(name, value, 0);
    } else {
      this.mismatches.delete(name);
      this.reportValue(name, value);
    }
  }

  onCleared(page: Page): void {
    this.claimPrimary(page);
    this.read();
  }

  onFlushed(name: string, value: string | null): void {
    this.mismatch(name, value, Date.now() - this.heardAt < FLUSH_MS ? FLUSH_MS : 0);
  }

  reportValue(name: string, value: string | null): void {
    this.context.collector.add(this.site, {
      key: this.keyOf(name),
      item: value === null ? null : this.entry(name, value),
    });
  }

  async resolveMismatches(): Promise<void> {
    const differs = [...this.mismatches].some(([name, { value }]) => value !== this.known(name));
    await (differs ? this.read() : this.nextRead);
  }

  /** Reads the whole area, and reports how it differs from what is known. */
  read(attempt = 1): Promise<void> {
    if (this.isStopped) return Promise.resolve();
    this.nextRead ??= this.withSession(async (session) => {
      this.nextRead = undefined;
      const asked = [...this.mismatches];
      const entries = await this.entriesThrough(session);
      for (const [name, mismatch] of asked) if (this.mismatches.get(name) === mismatch) this.mismatches.delete(name);
      this.compare(entries);
    }).catch((error) => {
      this.nextRead = undefined;
      log('Could not read local storage.', error);
      if (attempt < READ_ATTEMPTS) setTimeout(() => this.read(attempt + 1), READ_RETRY_MS).unref();
    });
    return this.nextRead;
  }

  entries(): Promise<LocalStorageEntry[]> {
    return this.withSession((session) => this.entriesThrough(session));
  }

  /** Runs a job in an open page that has this storage, or else in the hidden storage page. Jobs do not overlap. */
  withSession<T>(job: (session: CDPSession, isStoragePage: boolean) => Promise<T>): Promise<T> {
    return this.serially(async () => {
      const { pages, storagePage } = this.context;
      for (const page of new Set([...(this.primaryPage ? [this.primaryPage] : []), ...pages.ofOrigin(this.origin)])) {
        const isFresh = page === this.primaryPage && Date.now() - this.heardAt < FRESH_MS;
        if (!isFresh && !(await page.answers())) continue;
        this.primaryPage = page;
        this.heardAt = Date.now();
        try {
          return await job(page.session, false);
        } catch {
          // The page has moved on, or is in another partition.
        }
      }
      this.primaryPage = undefined;
      return storagePage.visit(this.storageKey, (frame) => job(frame, true));
    });
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer?.handle);
    this.timer = undefined;
    this.mismatches.clear();
  }

  private async entriesThrough(session: CDPSession): Promise<LocalStorageEntry[]> {
    const { entries } = await session.send('DOMStorage.getDOMStorageItems', { storageId: this.storageId });
    return entries.map(([name = '', value = '']) => this.entry(name, value));
  }

  private claimPrimary(page: Page): boolean {
    const isTaken =
      this.primaryPage &&
      this.primaryPage !== page &&
      !this.primaryPage.session.detached &&
      Date.now() - this.heardAt < PRIMARY_MS;
    if (isTaken) return false;
    this.primaryPage = page;
    this.heardAt = Date.now();
    return true;
  }

  private mismatch(name: string, value: string | null, waitMs: number): void {
    if (value === this.known(name)) {
      this.mismatches.delete(name);
      return;
    }
    const dueAt = Math.min(Date.now() + waitMs, this.mismatches.get(name)?.dueAt ?? Number.POSITIVE_INFINITY);
    this.mismatches.set(name, { value, dueAt });
    this.wakeAt(dueAt);
  }

  private wakeAt(dueAt: number): void {
    if (this.timer && this.timer.dueAt <= dueAt) return;
    clearTimeout(this.timer?.handle);
    const handle = setTimeout(() => {
      this.timer = undefined;
      for (const [name, mismatch] of this.mismatches) {
        if (mismatch.value === this.known(name)) this.mismatches.delete(name);
        else if (mismatch.dueAt <= dueAt) this.read();
        else this.wakeAt(mismatch.dueAt);
      }
    }, dueAt - Date.now());
    this.timer = { handle, dueAt };
  }

  private compare(entries: LocalStorageEntry[]): void {
    const { replica, collector } = this.context;
    const prefix = this.keyOf('');
    const values = new Map(entries.map(({ name, value }) => [name, value]));
    const differing = replica.compare({ items: entries, covers: (key) => key.startsWith(prefix) }, this.site);
    const keys = [...(differing.get(this.site) ?? []).map(({ key }) => key), ...collector.recentKeys(this.site)];
    for (const name of keys.flatMap((key) => (key.startsWith(prefix) ? [key.slice(prefix.length)] : []))) {
      const value = values.get(name) ?? null;
      if (value !== this.known(name)) this.reportValue(name, value);
    }
  }

  private known(name: string): string | null {
    return this.context.collector.current(this.site, this.keyOf(name))?.value ?? null;
  }

  private entry(name: string, value: string): LocalStorageEntry {
    return { kind: 'entry', storageKey: this.storageKey, name, value };
  }

  private keyOf(name: string): string {
    return keyOf(this.entry(name, ''));
  }
}
