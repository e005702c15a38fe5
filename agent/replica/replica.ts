import { groupBy } from '../../shared/model/group.ts';
import { type Item, siteOf, storageKeyIn } from '../../shared/model/item.ts';
import type { NeverSync } from '../../shared/model/never-sync.ts';
import type { DatabaseRecord } from '../../shared/model/record.ts';
import type { Burst, Exchange, Write } from './burst.ts';
import { Conversation } from './conversation.ts';
import { differences, type Survey } from './differences.ts';
import { observe } from './observe.ts';
import { awaits, type Order, restart, settle, takeOrders } from './orders.ts';
import { LOGOUT_MS, REACTION_MS } from './recollection.ts';
import type { SiteReplica, Surroundings } from './site-replica.ts';
import { Sites, type StoredSite } from './sites.ts';
import { mayWriteCredential } from './slots.ts';

/**
 * One profile in one orb, as a state machine with no I/O. After each input its driver takes the orders and the
 * messages, stores the alterations, and only then acts: Chrome and the server never get ahead of the disk.
 */
export class Replica {
  readonly server: Conversation;
  private readonly sites: Sites;
  private visited: SiteReplica[] = [];

  constructor(
    profileId: string,
    private readonly around: Surroundings,
    stored: readonly StoredSite[] = [],
  ) {
    this.sites = new Sites(around, stored);
    this.server = new Conversation(profileId, this.sites, around);
  }

  get neverSync(): NeverSync {
    return this.around.neverSync;
  }

  /** Sites with an item that stays in this orb because it is past a limit. */
  get oversizedSites(): string[] {
    if (this.around.readOnly) return [];
    return [...this.sites.all.values()]
      .filter(({ slots }) => [...slots.all.values()].some(({ kept }) => kept))
      .map(({ site }) => site);
  }

  observe(burst: Burst): void {
    if (burst.writes.length > 0 || this.sites.all.has(burst.site)) observe(this.sites.touch(burst.site), burst);
  }

  note(site: string, exchange: Exchange): void {
    for (const { past } of this.visited)
      if (past.recent(exchange.answeredAt, LOGOUT_MS).length === 0) past.exchanges = [];
    this.visited = [
      ...new Set([...this.visited.filter(({ past }) => past.exchanges.length > 0), this.sites.get(site)]),
    ];
    this.sites.get(site).past.note(exchange);
  }

  /** Whether the site has just answered a request after which a page would store or remove a token. */
  isAtSignIn(site: string): boolean {
    const recent = this.sites.all.get(site)?.past.recent(this.around.now(), REACTION_MS) ?? [];
    return recent.some(({ logout, refused, login }) => logout || refused || login === 'likely');
  }

  /** Whether this is the echo of a write by the agent. */
  expects(site: string, write: Write): boolean {
    return this.sites.get(site).slots.isEcho(write);
  }

  /** What Chrome is believed to hold under a key. */
  recorded(site: string, key: string): Item | null {
    const slot = this.sites.all.get(site)?.slots.get(key);
    return slot && !slot.missing ? slot.chrome : null;
  }

  /** The IndexedDB records and marks that Chrome or the server has under a storage key. */
  records(site: string, storageKey: string): DatabaseRecord[] {
    const { slots } = this.sites.get(site);
    const items = [...slots.records].map((key) => slots.get(key).chrome ?? slots.get(key).server?.item);
    return items.filter((item): item is DatabaseRecord => item?.kind === 'record' && item.storageKey === storageKey);
  }

  get recordStorageKeys(): string[] {
    return [...this.sites.all.keys()].flatMap((site) => this.recordStorageKeysOf(site));
  }

  recordStorageKeysOf(site: string): string[] {
    return [...new Set([...(this.sites.all.get(site)?.slots.records ?? [])].map(storageKeyIn))];
  }

  /** Has records written again that Chrome could not take, now that it may have their store. */
  retryRecords(site: string): void {
    const { slots } = this.sites.get(site);
    const missing = [...slots.records].filter((key) => slots.get(key).missing);
    for (const key of missing) this.sites.touch(site).slots.update(key, { chrome: null, missing: undefined });
  }

  /** How long the site's next change has to wait (L8). */
  delayOf(site: string): number {
    return this.sites.all.get(site)?.pacer.delay(this.around.now()) ?? 0;
  }

  /** Where a survey of Chrome departs from the record, by site. */
  compare({ items, covers }: Survey, only?: string): Map<string, Write[]> {
    const found = groupBy(items, (item) => (this.around.neverSync.excludes(item) ? undefined : siteOf(item)));
    const writes = new Map<string, Write[]>();
    for (const site of new Set([...(only ? [only] : this.sites.all.keys()), ...found.keys()])) {
      const departures = differences(this.sites.get(site).slots, found.get(site) ?? [], covers, this.around.now());
      if (departures.length > 0) writes.set(site, departures);
    }
    return writes;
  }

  /** Takes in what the same Chrome process did while nobody watched it. */
  adopt(writes: ReadonlyMap<string, Write[]>): void {
    for (const name of new Set([...writes.keys(), ...this.sites.all.keys()])) {
      const { slots } = this.sites.get(name);
      const interrupted = [...slots.writing];
      if (interrupted.length === 0 && !writes.has(name)) continue;
      const credentials = interrupted.filter((key) => mayWriteCredential(slots.get(key)));
      observe(
        this.sites.touch(name),
        { site: name, writes: writes.get(name) ?? [], cause: { by: 'unknown' } },
        credentials,
      );
      for (const key of interrupted) slots.update(key, { intent: undefined });
    }
  }

  /** Everything that a new Chrome process must be given. Nothing that it lacks is a change (L5). */
  restart(): Item[] {
    return [...this.sites.all.keys()].flatMap((site) => restart(this.sites.touch(site)));
  }

  /** The orb may write again, so what it kept to itself gives way to the profile. */
  releaseKept(): void {
    for (const [name, { slots }] of this.sites.all)
      for (const key of [...slots.all.keys()]) this.sites.touch(name).release(key);
  }

  settle(site: string, orders: readonly Order[], outcome: 'held' | 'refused' | 'failed'): void {
    settle(this.sites.touch(site), orders, outcome);
  }

  awaits(site: string, order: Order): boolean {
    return awaits(this.sites.get(site), order);
  }

  takeOrders(): Map<string, Order[]> {
    const orders = new Map<string, Order[]>();
    // Changes that are handed in are acknowledged with no update, so the mirror is behind Chrome.
    if (this.server.isHandingIn) return orders;
    for (const site of this.sites.toWrite) {
      const due = takeOrders(site);
      this.sites.altered.add(site);
      if (due.length > 0) orders.set(site.site, due);
    }
    this.sites.toWrite.clear();
    return orders;
  }

  takeAlterations(): StoredSite[] {
    return this.sites.takeAlterations();
  }
}
