import { isCredential } from '../../shared/model/credential.ts';
import { keyOf } from '../../shared/model/item.ts';
import { type DatabaseRecord, isRecordMark, recordMark } from '../../shared/model/record.ts';
import { runRecordsJob } from '../chrome/records.ts';
import type { Found, RecordsJob, RecordsResult, StoreName } from '../chrome/records-script.ts';
import { log } from '../log.ts';
import type { Order } from '../replica/orders.ts';
import { correctRestored } from '../replica/restored-records.ts';
import { Turns } from '../waiting.ts';
import type { AreaContext } from './storage-area.ts';

/** A search that takes longer than this earns its store a rest, so that searching takes a twentieth of Chrome's time. */
const CHEAP_SEARCH_MS = 25;
const REST_FACTOR = 20;
/** After this many looks with no pause between them, the site is looked at by the clock, and its events are not heard. */
const RESTLESS_LOOKS = 30;
const RESTLESS_MS = 500;

const NO_SEARCH = { stores: [], isExclusion: false };
const EVERY_STORE = { stores: [], isExclusion: true };
const idOf = ({ database, store }: StoreName) => JSON.stringify([database, store]);

/** The live records of one storage key. Chrome's events name only a store, so each is answered by a look. */
export class RecordArea {
  /** Whether a sign-in here has to stay with the saves. */
  hasUnportable = false;
  private readonly turns = new Turns();
  private readonly unsearched = new Map<string, StoreName>();
  private readonly resting = new Map<string, StoreName & { until: number }>();
  private searchesAll = false;
  private nextLook?: Promise<void>;
  private streak = { looks: 0, endedAt: 0 };
  private timer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(
    readonly storageKey: string,
    readonly site: string,
    private readonly context: AreaContext,
    private readonly track: (isOn: boolean) => Promise<unknown>,
  ) {}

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
    return this.turns.take(async () => {});
  }

  /** The reply serves as the echo, after the site's own write if the same transaction found one. */
  write(orders: (Order & { item: DatabaseRecord })[]): Promise<('held' | 'refused' | 'failed')[]> {
    return this.turns.take(async () => {
      const places = orders.map(({ item, remove }) => ({ ...item, value: remove ? null : item.value }));
      const result = await this.run({ places, search: NO_SEARCH });
      return orders.map(({ item, remove }, at) => {
        const outcome = result.places[at];
        if (!outcome) return 'failed';
        // Under a key that was never live, the site keeps an ordinary record, which gives way.
        if (this.known(item) || (outcome.was && this.isLive(outcome.was))) this.report(item, outcome.was);
        if (outcome.isWritten) this.believe(item, remove ? null : item);
        return outcome.isWritten ? 'held' : 'refused';
      });
    });
  }

  /** Makes restored saves agree with the live records, and returns those that Chrome could not take. */
  async restore(wanted: DatabaseRecord[]): Promise<DatabaseRecord[]> {
    const { places, searched } = await this.run({
      places: wanted.map(({ value: _, ...place }) => place),
      search: EVERY_STORE,
    });
    const found = [...places.flatMap((place) => place?.was ?? []), ...searched.flatMap(({ found }) => found)];
    this.noteUnportable(found);
    const { write, remove } = correctRestored(
      found.flatMap((record) => (record.isPortable ? this.itemOf(record) : [])),
      wanted,
    );
    if (write.length + remove.length === 0) return [];
    const written = await this.run({
      places: [...write, ...remove.map((record) => ({ ...record, value: null }))],
      search: NO_SEARCH,
    });
    return write.filter((_, at) => !written.places[at]?.isWritten);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private look(): void {
    this.nextLook ??= this.turns
      .take(async () => {
        this.nextLook = undefined;
        const known = this.context.replica
          .records(this.site, this.storageKey)
          .filter((record) => !isRecordMark(record) && this.known(record));
        const result = await this.run({
          places: known.map(({ value: _, ...place }) => place),
          search: this.takeSearch(),
        });
        for (const [at, record] of known.entries()) if (result.places[at]) this.report(record, result.places[at].was);
        for (const searched of result.searched) this.takeIn(searched);
        this.streak = {
          looks: this.streak.looks === RESTLESS_LOOKS ? RESTLESS_LOOKS : this.streak.looks + 1,
          endedAt: Date.now(),
        };
        const wakes = [...this.unsearched.keys()].map((id) => this.resting.get(id)?.until ?? 0);
        if (wakes.length > 0 && !this.timer) this.after(Math.min(...wakes) - Date.now(), () => this.look());
      })
      .catch((error) => (this.isStopped ? undefined : log('Could not read IndexedDB.', error)));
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
    if (found?.isPortable === false)
      this.context.collector.add(this.site, { key: keyOf(place), item: null, lapsed: true });
    else if (found?.value !== this.known(place)?.value) this.believe(place, found && this.itemOf(found));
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

  private isLive(found: Found): boolean {
    return found.isPortable && isCredential(this.itemOf(found));
  }

  private itemOf({ isPortable: _, ...found }: Found): DatabaseRecord {
    return { kind: 'record', storageKey: this.storageKey, ...found };
  }

  private run(job: Pick<RecordsJob, 'places' | 'search'>): Promise<RecordsResult> {
    return runRecordsJob(this.context, this.storageKey, job);
  }
}
