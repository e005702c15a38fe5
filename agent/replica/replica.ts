import { profileDigest } from '../../shared/model/fingerprint.ts';
import { type Item, siteOf, storageKeyIn } from '../../shared/model/item.ts';
import type { NeverSync } from '../../shared/model/never-sync.ts';
import type { DatabaseRecord } from '../../shared/model/record.ts';
import type { OrbMessage, ServerMessage, Snapshot } from '../../shared/protocol/sync.ts';
import type { Burst, Exchange, Write } from './burst.ts';
import { differences, type Survey } from './differences.ts';
import { LOGOUT_MS, REACTION_MS } from './recollection.ts';
import { type Order, type SiteHeader, SiteReplica, type Surroundings } from './site-replica.ts';
import { mayWriteCredential, type Slot } from './slots.ts';

/** A site as it is stored. When it is an alteration, a null slot is one to delete. */
export interface StoredSite {
  site: string;
  header: SiteHeader;
  slots: [key: string, slot: Slot | null][];
}

export type ProfileMessage = Extract<ServerMessage, { profileId: string }>;

/**
 * One profile in one orb, as a state machine with no I/O. After each input its driver takes the orders and the
 * messages, stores the alterations, and only then acts: Chrome and the server never get ahead of the disk.
 */
export class Replica {
  private readonly sites = new Map<string, SiteReplica>();
  private readonly altered = new Set<SiteReplica>();
  private readonly toWrite = new Set<SiteReplica>();
  private readonly toSend = new Set<SiteReplica>();
  private readonly inFlight = new Set<SiteReplica>();
  private visited: SiteReplica[] = [];
  private requests: OrbMessage[] = [];
  private unfinished?: Snapshot;
  private link: 'down' | 'subscribing' | 'synced' | 'handing-in' = 'down';

  constructor(
    readonly profileId: string,
    private readonly around: Surroundings,
    stored: readonly StoredSite[] = [],
  ) {
    for (const { site, header, slots } of stored) {
      const replica = new SiteReplica(site, around, header);
      for (const [key, slot] of slots) if (slot) replica.slots.update(key, slot);
      replica.slots.dirty.clear();
      this.sites.set(site, replica);
      this.toWrite.add(replica);
      this.toSend.add(replica);
    }
  }

  get neverSync(): NeverSync {
    return this.around.neverSync;
  }

  get isSynced(): boolean {
    return this.link === 'synced';
  }

  get pending(): number {
    return [...this.toSend].reduce((sum, site) => sum + site.queue.entries.length, 0);
  }

  /** Sites with an item that stays in this orb because it is past a limit. */
  get oversizedSites(): string[] {
    if (this.around.readOnly) return [];
    return [...this.sites.values()]
      .filter(({ slots }) => [...slots.all.values()].some(({ kept }) => kept))
      .map(({ site }) => site);
  }

  subscribe(): void {
    this.disconnect();
    this.link = 'subscribing';
    this.request(this.sites.size > 0 ? profileDigest(this.versions()) : []);
  }

  /** The thread has left this profile: changes still go out, and nothing comes in (X1). */
  handIn(): void {
    this.link = 'handing-in';
  }

  disconnect(): void {
    this.link = 'down';
    this.inFlight.clear();
    this.requests = [];
    this.unfinished = undefined;
  }

  receive(message: ProfileMessage): void {
    switch (message.type) {
      case 'outdated':
        this.request(this.versions());
        break;
      case 'sites':
        for (const part of message.sites) this.receivePart(part);
        break;
      case 'synced':
        if (this.link === 'subscribing') this.link = 'synced';
        break;
      case 'update':
        this.touch(message.update.site).receive(message.update);
        break;
      case 'ack': {
        const site = this.touch(message.site);
        if (site.queue.entries[0]?.change.id === message.id) this.inFlight.delete(site);
        site.acknowledge(message.id, message.receipt);
      }
    }
  }

  observe(burst: Burst): void {
    if (burst.writes.length > 0 || this.sites.has(burst.site)) this.touch(burst.site).observe(burst);
  }

  note(site: string, exchange: Exchange): void {
    for (const { past } of this.visited)
      if (past.recent(exchange.answeredAt, LOGOUT_MS).length === 0) past.exchanges = [];
    this.visited = [...new Set([...this.visited.filter(({ past }) => past.exchanges.length > 0), this.site(site)])];
    this.site(site).past.note(exchange);
  }

  /** Whether the site has just answered a request after which a page would store or remove a token. */
  isAtSignIn(site: string): boolean {
    const recent = this.sites.get(site)?.past.recent(this.around.now(), REACTION_MS) ?? [];
    return recent.some(({ logout, refused, login }) => logout || refused || login === 'likely');
  }

  /** Whether this is the echo of a write by the agent. */
  expects(site: string, write: Write): boolean {
    return this.site(site).slots.isEcho(write);
  }

  /** Returns a test of whether the server has acknowledged all that is pending now. A busy site is never all done. */
  watchPending(): () => boolean {
    const last = [...this.toSend].map(({ queue }) => ({ queue, entry: queue.entries.at(-1) }));
    return () => last.every(({ queue, entry }) => !entry || !queue.entries.includes(entry));
  }

  /** What Chrome is believed to hold under a key. */
  recorded(site: string, key: string): Item | null {
    const slot = this.sites.get(site)?.slots.get(key);
    return slot && !slot.missing ? slot.chrome : null;
  }

  /** The IndexedDB records and marks that Chrome or the server has under a storage key. */
  records(site: string, storageKey: string): DatabaseRecord[] {
    const { slots } = this.site(site);
    const items = [...slots.records].map((key) => slots.get(key).chrome ?? slots.get(key).server?.item);
    return items.filter((item): item is DatabaseRecord => item?.kind === 'record' && item.storageKey === storageKey);
  }

  get recordStorageKeys(): string[] {
    return [...new Set([...this.sites.values()].flatMap(({ slots }) => [...slots.records].map(storageKeyIn)))];
  }

  /** Has records written again that Chrome could not take, now that it may have their store. */
  retryRecords(site: string): void {
    const { slots } = this.site(site);
    const missing = [...slots.records].filter((key) => slots.get(key).missing);
    for (const key of missing) this.touch(site).slots.update(key, { chrome: null, missing: undefined });
  }

  /** How long the site's next change has to wait (L8). */
  delayOf(site: string): number {
    return this.sites.get(site)?.pacer.delay(this.around.now()) ?? 0;
  }

  /** Where a survey of Chrome departs from the record, by site. */
  compare({ items, covers }: Survey, only?: string): Map<string, Write[]> {
    const found = new Map<string, Item[]>((only ? [only] : [...this.sites.keys()]).map((site) => [site, []]));
    for (const item of items) {
      const site = !this.around.neverSync.excludes(item) && siteOf(item);
      if (site) found.get(site)?.push(item) ?? found.set(site, [item]);
    }
    const writes = new Map<string, Write[]>();
    for (const [site, held] of found) {
      const departures = differences(this.site(site).slots, held, covers, this.around.now());
      if (departures.length > 0) writes.set(site, departures);
    }
    return writes;
  }

  /** Takes in what the same Chrome process did while nobody watched it. */
  adopt(writes: ReadonlyMap<string, Write[]>): void {
    for (const name of new Set([...writes.keys(), ...this.sites.keys()])) {
      const { slots } = this.site(name);
      const interrupted = [...slots.writing];
      if (interrupted.length === 0 && !writes.has(name)) continue;
      const credentials = interrupted.filter((key) => mayWriteCredential(slots.get(key)));
      this.touch(name).observe({ site: name, writes: writes.get(name) ?? [], cause: { by: 'unknown' } }, credentials);
      for (const key of interrupted) slots.update(key, { intent: undefined });
    }
  }

  /** Everything that a new Chrome process must be given. Nothing that it lacks is a change (L5). */
  restart(): Item[] {
    return [...this.sites.keys()].flatMap((site) => this.touch(site).restart());
  }

  /** The orb may write again, so what it kept to itself gives way to the profile. */
  releaseKept(): void {
    for (const [name, { slots }] of this.sites) for (const key of [...slots.all.keys()]) this.touch(name).release(key);
  }

  settle(site: string, orders: readonly Order[], outcome: 'held' | 'refused' | 'failed'): void {
    this.touch(site).settle(orders, outcome);
  }

  awaits(site: string, order: Order): boolean {
    return this.site(site).awaits(order);
  }

  takeOrders(): Map<string, Order[]> {
    const orders = new Map<string, Order[]>();
    // Changes that are handed in are acknowledged with no update, so the mirror is behind Chrome.
    if (this.link === 'handing-in') return orders;
    for (const site of this.toWrite) {
      const due = site.takeOrders();
      this.altered.add(site);
      if (due.length > 0) orders.set(site.site, due);
    }
    this.toWrite.clear();
    return orders;
  }

  /** What to send now, and how many milliseconds until a slowed site has more. */
  takeMessages(): { messages: OrbMessage[]; retryIn?: number } {
    const messages = this.requests.splice(0);
    let retryIn: number | undefined;
    for (const site of this.toSend) {
      if (this.around.readOnly) this.dropQueue(site);
      if (site.queue.entries.length === 0) this.toSend.delete(site);
      if (!this.toSend.has(site) || this.inFlight.has(site) || this.link === 'down' || this.link === 'subscribing')
        continue;
      const delay = site.pacer.delay(this.around.now());
      const change = delay === 0 && site.queue.take(this.around.newId);
      if (change) {
        site.pacer.spend();
        this.inFlight.add(site);
        this.altered.add(site);
        messages.push({ type: 'change', profileId: this.profileId, change });
      } else {
        retryIn = Math.min(retryIn ?? delay, delay);
      }
    }
    return { messages, retryIn };
  }

  takeAlterations(): StoredSite[] {
    const alterations = [...this.altered].map(({ site, header, slots }): StoredSite => {
      const dirty = [...slots.dirty];
      slots.dirty.clear();
      return { site, header, slots: dirty.map((key) => [key, slots.all.get(key) ?? null]) };
    });
    this.altered.clear();
    return alterations;
  }

  /** A thread that was made read-only keeps its unsent writes as its own. */
  private dropQueue(site: SiteReplica): void {
    for (const { change } of site.queue.entries.splice(0)) {
      for (const { key } of change.operations) site.slots.update(key, { kept: true });
      this.altered.add(site);
    }
  }

  private receivePart(part: Snapshot): void {
    const whole = this.unfinished ? { ...part, items: this.unfinished.items.concat(part.items) } : part;
    this.unfinished = part.more ? whole : undefined;
    if (!part.more) this.touch(whole.site).replace(whole);
  }

  private request(have: string | [string, string][]): void {
    this.requests.push({ type: 'subscribe', profileId: this.profileId, have });
  }

  private versions(): [string, string][] {
    return [...this.sites.values()].flatMap(({ site, version }): [string, string][] =>
      version ? [[site, version]] : [],
    );
  }

  private site(name: string): SiteReplica {
    const site = this.sites.get(name) ?? new SiteReplica(name, this.around);
    this.sites.set(name, site);
    return site;
  }

  private touch(name: string): SiteReplica {
    const site = this.site(name);
    this.altered.add(site);
    this.toWrite.add(site);
    this.toSend.add(site);
    return site;
  }
}
