import pLimit from 'p-limit';
import type { CDPSession } from 'puppeteer-core';
import { keyOf, type LocalStorageEntry } from '../../../shared/model/item.ts';
import type { Page, Pages } from '../../chrome/pages.ts';
import type { StandIn } from '../../chrome/stand-in.ts';
import { log } from '../../util/log.ts';
import type { Replica } from '../replica/replica.ts';
import type { Collector } from './collector.ts';

/** How long one page stays the witness after it last spoke. Its fellows hear of a write well within this. */
const LEASE_MS = 150;
/** Chrome flushes a second after a write, so until then the folder is expected to be behind. */
const FLUSH_MS = 1300;
/** A page that has just answered is not asked again whether it is stuck. */
const FRESH_MS = 1000;
const [READ_ATTEMPTS, READ_RETRY_MS] = [5, 1000];

export interface AreaContext {
  replica: Replica;
  collector: Collector;
  pages: Pages;
  standIn: StandIn;
}

/**
 * The local storage of one storage key. Every page of the origin reports every write, each in its own time, and the
 * folder reports it a second later. So one page at a time is the witness, whose events are believed as long as they
 * continue from what is known. Any other word of a difference is a doubt, which only reading the storage settles.
 */
export class StorageArea {
  private witness?: Page;
  private heardAt = 0;
  private readonly doubts = new Map<string, { value: string | null; dueAt: number }>();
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
  hear(page: Page, name: string, value: string | null, old?: string | null): void {
    const known = this.known(name);
    if (!this.testify(page)) {
      this.doubt(name, value, LEASE_MS);
    } else if (value === known || (old !== undefined && old !== known)) {
      this.doubt(name, value, 0);
    } else {
      this.doubts.delete(name);
      this.believe(name, value);
    }
  }

  hearCleared(page: Page): void {
    this.testify(page);
    this.read();
  }

  hearFlushed(name: string, value: string | null): void {
    this.doubt(name, value, Date.now() - this.heardAt < FLUSH_MS ? FLUSH_MS : 0);
  }

  believe(name: string, value: string | null): void {
    this.context.collector.add(this.site, {
      key: this.keyOf(name),
      item: value === null ? null : this.entry(name, value),
    });
  }

  async settleDoubts(): Promise<void> {
    const differs = [...this.doubts].some(([name, { value }]) => value !== this.known(name));
    await (differs ? this.read() : this.nextRead);
  }

  /** Reads the whole area, and reports how it differs from what is known. */
  read(attempt = 1): Promise<void> {
    if (this.isStopped) return Promise.resolve();
    this.nextRead ??= this.reach(async (session) => {
      this.nextRead = undefined;
      const asked = [...this.doubts];
      const entries = await this.entriesThrough(session);
      for (const [name, doubt] of asked) if (this.doubts.get(name) === doubt) this.doubts.delete(name);
      this.compare(entries);
    }).catch((error) => {
      this.nextRead = undefined;
      log('Could not read local storage.', error);
      if (attempt < READ_ATTEMPTS) setTimeout(() => this.read(attempt + 1), READ_RETRY_MS).unref();
    });
    return this.nextRead;
  }

  entries(): Promise<LocalStorageEntry[]> {
    return this.reach((session) => this.entriesThrough(session));
  }

  /** Runs a job through an open page that has this storage, else through the stand-in. Jobs do not overlap. */
  reach<T>(job: (session: CDPSession, isStandIn: boolean) => Promise<T>): Promise<T> {
    return this.serially(async () => {
      const { pages, standIn } = this.context;
      for (const page of new Set([...(this.witness ? [this.witness] : []), ...pages.ofOrigin(this.origin)])) {
        const isFresh = page === this.witness && Date.now() - this.heardAt < FRESH_MS;
        if (!isFresh && !(await page.answers())) continue;
        this.witness = page;
        this.heardAt = Date.now();
        try {
          return await job(page.session, false);
        } catch {
          // The page has moved on, or is in another partition.
        }
      }
      this.witness = undefined;
      return standIn.visit(this.storageKey, (frame) => job(frame, true));
    });
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer?.handle);
    this.timer = undefined;
    this.doubts.clear();
  }

  private async entriesThrough(session: CDPSession): Promise<LocalStorageEntry[]> {
    const { entries } = await session.send('DOMStorage.getDOMStorageItems', { storageId: this.storageId });
    return entries.map(([name = '', value = '']) => this.entry(name, value));
  }

  private testify(page: Page): boolean {
    const isTaken =
      this.witness && this.witness !== page && !this.witness.session.detached && Date.now() - this.heardAt < LEASE_MS;
    if (isTaken) return false;
    this.witness = page;
    this.heardAt = Date.now();
    return true;
  }

  private doubt(name: string, value: string | null, waitMs: number): void {
    if (value === this.known(name)) {
      this.doubts.delete(name);
      return;
    }
    const dueAt = Math.min(Date.now() + waitMs, this.doubts.get(name)?.dueAt ?? Number.POSITIVE_INFINITY);
    this.doubts.set(name, { value, dueAt });
    this.wakeAt(dueAt);
  }

  private wakeAt(dueAt: number): void {
    if (this.timer && this.timer.dueAt <= dueAt) return;
    clearTimeout(this.timer?.handle);
    const handle = setTimeout(() => {
      this.timer = undefined;
      for (const [name, doubt] of this.doubts) {
        if (doubt.value === this.known(name)) this.doubts.delete(name);
        else if (doubt.dueAt <= dueAt) this.read();
        else this.wakeAt(doubt.dueAt);
      }
    }, dueAt - Date.now());
    this.timer = { handle, dueAt };
  }

  private compare(entries: LocalStorageEntry[]): void {
    const { replica, collector } = this.context;
    const prefix = this.keyOf('');
    const values = new Map(entries.map(({ name, value }) => [name, value]));
    const departures = replica.compare({ items: entries, covers: (key) => key.startsWith(prefix) }, this.site);
    const keys = [...(departures.get(this.site) ?? []).map(({ key }) => key), ...collector.recentKeys(this.site)];
    for (const name of keys.flatMap((key) => (key.startsWith(prefix) ? [key.slice(prefix.length)] : []))) {
      const value = values.get(name) ?? null;
      if (value !== this.known(name)) this.believe(name, value);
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
