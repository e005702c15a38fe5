import pLimit from 'p-limit';
import { isCredential } from '../../../shared/model/credential.ts';
import { keyOf } from '../../../shared/model/item.ts';
import { type DatabaseRecord, isRecordMark, recordMark } from '../../../shared/model/record.ts';
import { itemOf, NO_SEARCH, placeOf, runRecordsJob } from '../../chrome/records.ts';
import type { Found, RecordsJob, RecordsResult, StoreName } from '../../chrome/records-script.ts';
import { log } from '../../util/log.ts';
import type { ChromeWrite } from '../replica/site/key-states.ts';
import { checkRestoredRecords } from './record-restore.ts';
import type { AreaContext } from './storage-area.ts';

/**
 * A store whose search takes longer is not searched again for a while, so that searches take at most 5% of Chrome's
 * time.
 */
const CHEAP_SEARCH_MS = 25;
const REST_FACTOR = 20;
/** After this many reads in a row, events are switched off and the site is polled instead. */
const BUSY_READS = 30;
const BUSY_MS = 500;
/** How long databases get to open: as a rule, after a failure, and at a start. Other work on the storage key waits. */
const OPEN_MS = { usual: 2000, retry: 10_000, start: 20_000 };
const [FIRST_RETRY_MS, MAX_RETRY_MS] = [500, 30_000];

const idOf = ({ database, store }: StoreName) => JSON.stringify([database, store]);

/** The IndexedDB sign-ins of one storage key. Chrome's events name only the object store, so each one triggers a read. */
export class RecordArea {
  /** Whether a sign-in here cannot be serialised, and so syncs only through saves. */
  hasUnportable = false;
  private readonly serially = pLimit(1);
  private readonly unsearched = new Map<string, StoreName>();
  private readonly resting = new Map<string, StoreName & { until: number }>();
  private searchesAll = false;
  private nextRead?: Promise<void>;
  private streak = { reads: 0, endedAt: 0 };
  private timer?: NodeJS.Timeout;
  private isStopped = false;
  /** Restored databases that may still hold a signed-out token. Nothing in them is reported or written (M7). */
  private unchecked: 'all' | string[] = [];
  private onChecked?: () => void;
  /** Set from a failed read until a retry has read everything. */
  private retry?: { delayMs: number; timer?: NodeJS.Timeout };
  private hasWriteFailed = false;

  constructor(
    readonly storageKey: string,
    readonly site: string,
    private readonly context: AreaContext,
    private readonly track: (isOn: boolean) => Promise<unknown>,
  ) {}

  /** Whether every restored database agrees with the live records. */
  get isChecked(): boolean {
    return this.unchecked !== 'all' && this.unchecked.length === 0;
  }

  /** Whether a database has failed more than once, or since the start. */
  get isUnreadable(): boolean {
    return !this.isChecked || (this.retry?.delayMs ?? 0) > FIRST_RETRY_MS;
  }

  /** A transaction has changed this store, or with none given, anything may have changed. */
  hear(store?: StoreName): void {
    if (store) this.unsearched.set(idOf(store), store);
    else this.searchesAll = true;
    if (Date.now() - this.streak.endedAt > BUSY_MS) this.streak.reads = 0;
    if (this.streak.reads < BUSY_READS) this.scheduleRead();
    else if (this.streak.reads++ === BUSY_READS) this.pause();
  }

  /** Returns when the reads that are under way have been reported. */
  settled(): Promise<void> {
    return this.serially(async () => {});
  }

  /** The result stands in for Chrome's event. A write by the site that the same transaction finds is reported first. */
  write(chromeWrites: (ChromeWrite & { item: DatabaseRecord })[]): Promise<('held' | 'refused' | 'failed')[]> {
    return this.serially(async () => {
      const allowed = chromeWrites.filter(({ item }) => !this.isUnchecked(item.database));
      const places = allowed.map(({ item, remove }) => ({ ...item, value: remove ? null : item.value }));
      const openTimeoutMs = this.hasWriteFailed ? OPEN_MS.retry : OPEN_MS.usual;
      this.hasWriteFailed = true;
      const result = await this.run({ places, search: NO_SEARCH, openTimeoutMs });
      this.hasWriteFailed = result.failed.length > 0;
      const outcomes = new Map(allowed.map((chromeWrite, at) => [chromeWrite, result.places[at]]));
      return chromeWrites.map((chromeWrite) => {
        const { item, remove } = chromeWrite;
        const outcome = outcomes.get(chromeWrite);
        if (!outcome) return 'failed';
        // An ordinary record under this key is overwritten, and is not reported as the site's change.
        if (this.known(item) || (outcome.was && this.isLive(outcome.was))) this.report(item, outcome.was);
        if (outcome.isWritten) this.reportValue(item, remove ? null : item);
        return outcome.isWritten ? 'held' : 'refused';
      });
    });
  }

  /**
   * Makes restored saves agree with the live records. If a database does not open, this returns with `isChecked`
   * false, goes on trying, and calls `onCheckedLate` in the end.
   */
  async restore({ mayWait, onCheckedLate }: { mayWait: boolean; onCheckedLate(): void }): Promise<void> {
    this.unchecked = 'all';
    await this.serially(() => this.checkRestored(mayWait ? OPEN_MS.start : OPEN_MS.usual)).catch((error) =>
      this.retryLater(error),
    );
    this.onChecked = onCheckedLate;
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
    clearTimeout(this.retry?.timer);
  }

  private async checkRestored(openTimeoutMs: number): Promise<void> {
    const isDue = (database: string) => this.isUnchecked(database);
    const { found, refused, failed } = await checkRestoredRecords(this.storageKey, this.knownRecords(), isDue, (job) =>
      this.run({ ...job, openTimeoutMs }),
    );
    this.noteUnportable(found);
    for (const record of refused) this.reportDropped(record);
    this.unchecked = failed;
    if (!this.isChecked) this.retryLater();
    else if (!this.isStopped) this.onChecked?.();
  }

  private scheduleRead(): void {
    this.nextRead ??= this.serially(async () => {
      this.nextRead = undefined;
      await this.read(OPEN_MS.usual);
    }).catch((error) => this.retryLater(error));
  }

  private async read(openTimeoutMs: number): Promise<void> {
    if (!this.isChecked) await this.checkRestored(openTimeoutMs);
    const known = this.knownRecords().filter(({ database }) => !this.isUnchecked(database));
    const result = await this.run({
      places: known.map(placeOf),
      search: this.takeSearch(),
      openTimeoutMs: this.isChecked ? openTimeoutMs : OPEN_MS.usual,
    });
    for (const [at, record] of known.entries()) if (result.places[at]) this.report(record, result.places[at].was);
    for (const searched of result.searched) if (!this.isUnchecked(searched.database)) this.reportSearch(searched);
    if (result.failed.length > 0) this.retryLater();
    this.streak = {
      reads: this.streak.reads === BUSY_READS ? BUSY_READS : this.streak.reads + 1,
      endedAt: Date.now(),
    };
    const wakes = [...this.unsearched.keys()].map((id) => this.resting.get(id)?.until ?? 0);
    if (wakes.length > 0 && !this.timer) this.after(Math.min(...wakes) - Date.now(), () => this.scheduleRead());
  }

  /** Chrome sends no event when a database can be opened again, and a failed read may have missed a sign-out. */
  private retryLater(error?: unknown): void {
    if (this.isStopped || this.retry?.timer) return;
    if (!this.retry) log('Could not read IndexedDB, and will try again.', error);
    const delayMs = this.retry ? Math.min(MAX_RETRY_MS, this.retry.delayMs * 2) : FIRST_RETRY_MS;
    const readAll = async () => {
      this.retry = { delayMs };
      this.searchesAll = true;
      await this.read(OPEN_MS.retry).catch((error) => this.retryLater(error));
      if (!this.retry.timer) this.retry = undefined;
    };
    this.retry = { delayMs, timer: setTimeout(() => this.serially(readAll), delayMs) };
  }

  private pause(): void {
    this.track(false).catch(() => {});
    this.after(BUSY_MS, async () => {
      await this.track(true).catch(() => {});
      this.searchesAll = true;
      this.streak = { reads: BUSY_READS, endedAt: Date.now() };
      this.scheduleRead();
    });
  }

  private after(ms: number, job: () => void): void {
    clearTimeout(this.timer);
    if (this.isStopped) return;
    this.timer = setTimeout(
      () => {
        this.timer = undefined;
        job();
      },
      Math.max(0, ms),
    );
  }

  private takeSearch(): RecordsJob['search'] {
    for (const [id, { until }] of this.resting) if (until <= Date.now()) this.resting.delete(id);
    const due = [...this.unsearched].filter(([id]) => !this.resting.has(id));
    for (const [id] of due) this.unsearched.delete(id);
    if (!this.searchesAll) return { stores: due.map(([, store]) => store), isExclusion: false };
    this.searchesAll = false;
    for (const [id, store] of this.resting) this.unsearched.set(id, store);
    return { stores: [...this.resting.values()], isExclusion: true };
  }

  private reportSearch({ database, store, ms, found }: RecordsResult['searched'][number]): void {
    const until = Date.now() + (ms - CHEAP_SEARCH_MS) * REST_FACTOR;
    if (ms > CHEAP_SEARCH_MS) this.resting.set(idOf({ database, store }), { database, store, until });
    this.noteUnportable(found);
    for (const record of found) if (this.isLive(record)) this.report(this.itemOf(record), record);
  }

  private noteUnportable(found: Found[]): void {
    this.hasUnportable ||= found.some((record) => !record.isPortable && isCredential(this.itemOf(record)));
  }

  private report(place: DatabaseRecord, found: Found | null): void {
    if (found?.isPortable === false) this.reportDropped(place);
    else if (found?.value !== this.known(place)?.value) this.reportValue(place, found && this.itemOf(found));
  }

  /** Chrome lacks the record, and that is no change (L5). */
  private reportDropped(place: DatabaseRecord): void {
    this.context.collector.add(this.site, { key: keyOf(place), item: null, isDropped: true });
  }

  private reportValue(place: DatabaseRecord, item: DatabaseRecord | null): void {
    const mark = recordMark(this.storageKey);
    const isMarked = this.context.replica.records(this.site, this.storageKey).some(isRecordMark) || this.known(mark);
    if (item && !isMarked) this.context.collector.add(this.site, { key: keyOf(mark), item: mark });
    this.context.collector.add(this.site, { key: keyOf(place), item });
  }

  private known(place: DatabaseRecord) {
    return this.context.collector.current(this.site, keyOf(place));
  }

  private knownRecords(): DatabaseRecord[] {
    const records = this.context.replica.records(this.site, this.storageKey);
    return records.flatMap((record) => {
      const known = !isRecordMark(record) && this.known(record);
      return known && known.kind === 'record' ? known : [];
    });
  }

  private isUnchecked(database: string): boolean {
    return this.unchecked === 'all' || this.unchecked.includes(database);
  }

  private isLive(found: Found): boolean {
    return found.isPortable && isCredential(this.itemOf(found));
  }

  private itemOf(found: Found): DatabaseRecord {
    return itemOf(this.storageKey, found);
  }

  private run(job: Pick<RecordsJob, 'places' | 'search' | 'openTimeoutMs'>): Promise<RecordsResult> {
    return runRecordsJob(this.context, this.storageKey, job);
  }
}
