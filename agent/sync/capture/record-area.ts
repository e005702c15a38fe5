import pLimit from 'p-limit';
import { isCredential } from '../../../shared/model/credential.ts';
import { keyOf } from '../../../shared/model/item.ts';
import { type DatabaseRecord, isRecordMark, recordMark } from '../../../shared/model/record.ts';
import { itemOf, NO_SEARCH, placeOf, runRecordsJob } from '../../chrome/records.ts';
import type { Found, RecordsJob, RecordsResult, StoreName } from '../../chrome/records-script.ts';
import { log } from '../../util/log.ts';
import type { Order } from '../replica/orders.ts';
import { checkRestoredRecords } from './record-restore.ts';
import type { AreaContext } from './storage-area.ts';

/** A search that takes longer than this earns its store a rest, so that searching takes a twentieth of Chrome's time. */
const CHEAP_SEARCH_MS = 25;
const REST_FACTOR = 20;
/** After this many looks with no pause between them, the site is looked at by the clock, and its events are not heard. */
const RESTLESS_LOOKS = 30;
const RESTLESS_MS = 500;
/** How long databases get to open: as a rule, after a failure, and at a start. Other work on the storage key waits. */
const OPEN_MS = { usual: 2000, retry: 10_000, start: 20_000 };
const [FIRST_RETRY_MS, MAX_RETRY_MS] = [500, 30_000];

const idOf = ({ database, store }: StoreName) => JSON.stringify([database, store]);

/** The live records of one storage key. Chrome's events name only a store, so each is answered by a look. */
export class RecordArea {
  /** Whether a sign-in here has to stay with the saves. */
  hasUnportable = false;
  private readonly serially = pLimit(1);
  private readonly unsearched = new Map<string, StoreName>();
  private readonly resting = new Map<string, StoreName & { until: number }>();
  private searchesAll = false;
  private nextLook?: Promise<void>;
  private streak = { looks: 0, endedAt: 0 };
  private timer?: NodeJS.Timeout;
  private isStopped = false;
  /** Restored databases that may still hold a signed-out token. Nothing in them is reported or written (M7). */
  private unchecked: 'all' | string[] = [];
  private onChecked?: () => void;
  /** Set from a failed look until a retry has read everything. */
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
    if (Date.now() - this.streak.endedAt > RESTLESS_MS) this.streak.looks = 0;
    if (this.streak.looks < RESTLESS_LOOKS) this.look();
    else if (this.streak.looks++ === RESTLESS_LOOKS) this.pause();
  }

  /** Returns when the looks that are under way have been reported. */
  settled(): Promise<void> {
    return this.serially(async () => {});
  }

  /** The reply serves as the echo, after the site's own write if the same transaction found one. */
  write(orders: (Order & { item: DatabaseRecord })[]): Promise<('held' | 'refused' | 'failed')[]> {
    return this.serially(async () => {
      const allowed = orders.filter(({ item }) => !this.isUnchecked(item.database));
      const places = allowed.map(({ item, remove }) => ({ ...item, value: remove ? null : item.value }));
      const openTimeoutMs = this.hasWriteFailed ? OPEN_MS.retry : OPEN_MS.usual;
      this.hasWriteFailed = true;
      const result = await this.run({ places, search: NO_SEARCH, openTimeoutMs });
      this.hasWriteFailed = result.failed.length > 0;
      const outcomes = new Map(allowed.map((order, at) => [order, result.places[at]]));
      return orders.map((order) => {
        const { item, remove } = order;
        const outcome = outcomes.get(order);
        if (!outcome) return 'failed';
        // Under a key that was never live, the site keeps an ordinary record, which gives way.
        if (this.known(item) || (outcome.was && this.isLive(outcome.was))) this.report(item, outcome.was);
        if (outcome.isWritten) this.believe(item, remove ? null : item);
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
    for (const record of refused) this.lapse(record);
    this.unchecked = failed;
    if (!this.isChecked) this.retryLater();
    else if (!this.isStopped) this.onChecked?.();
  }

  private look(): void {
    this.nextLook ??= this.serially(async () => {
      this.nextLook = undefined;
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
    for (const searched of result.searched) if (!this.isUnchecked(searched.database)) this.takeIn(searched);
    if (result.failed.length > 0) this.retryLater();
    this.streak = {
      looks: this.streak.looks === RESTLESS_LOOKS ? RESTLESS_LOOKS : this.streak.looks + 1,
      endedAt: Date.now(),
    };
    const wakes = [...this.unsearched.keys()].map((id) => this.resting.get(id)?.until ?? 0);
    if (wakes.length > 0 && !this.timer) this.after(Math.min(...wakes) - Date.now(), () => this.look());
  }

  /** Chrome sends no event when a database can be opened again, and a failed look may have missed a sign-out. */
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
    this.after(RESTLESS_MS, async () => {
      await this.track(true).catch(() => {});
      this.searchesAll = true;
      this.streak = { looks: RESTLESS_LOOKS, endedAt: Date.now() };
      this.look();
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

  private takeIn({ database, store, ms, found }: RecordsResult['searched'][number]): void {
    const until = Date.now() + (ms - CHEAP_SEARCH_MS) * REST_FACTOR;
    if (ms > CHEAP_SEARCH_MS) this.resting.set(idOf({ database, store }), { database, store, until });
    this.noteUnportable(found);
    for (const record of found) if (this.isLive(record)) this.report(this.itemOf(record), record);
  }

  private noteUnportable(found: Found[]): void {
    this.hasUnportable ||= found.some((record) => !record.isPortable && isCredential(this.itemOf(record)));
  }

  private report(place: DatabaseRecord, found: Found | null): void {
    if (found?.isPortable === false) this.lapse(place);
    else if (found?.value !== this.known(place)?.value) this.believe(place, found && this.itemOf(found));
  }

  /** Chrome lacks the record, and that is no change (L5). */
  private lapse(place: DatabaseRecord): void {
    this.context.collector.add(this.site, { key: keyOf(place), item: null, lapsed: true });
  }

  private believe(place: DatabaseRecord, item: DatabaseRecord | null): void {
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
