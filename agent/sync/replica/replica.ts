import { groupBy } from '../../../shared/model/group.ts';
import { type Item, isCookieKey, siteOf, storageKeyIn } from '../../../shared/model/item.ts';
import type { NeverSync } from '../../../shared/model/never-sync.ts';
import type { DatabaseRecord } from '../../../shared/model/record.ts';
import { isInScope } from '../../../shared/model/scope.ts';
import { siteOfHost } from '../../../shared/model/site.ts';
import type { OrbMessage } from '../../../shared/protocol/sync.ts';
import type { Burst, Exchange, Write } from './burst.ts';
import { Conversation, type ProfileMessage } from './conversation.ts';
import { differences, type Survey } from './differences.ts';
import type { LoginPage } from './login-pages.ts';
import { observe, observePage, type PageEvidence } from './observe.ts';
import { awaits, type Order, restart, settle, takeOrders } from './orders.ts';
import { LOGOUT_MS, REACTION_MS } from './recollection.ts';
import { type HoldRule, holdRuleOf } from './renewals/hold-rules.ts';
import { Renewals } from './renewals/renewals.ts';
import type { SiteReplica, Surroundings } from './site-replica.ts';
import { Sites, type StoredSite } from './sites.ts';
import { mayWriteCredential } from './slots.ts';

/**
 * One profile in one orb, as a state machine with no I/O. After each input its driver takes the orders and the
 * messages, stores the alterations, and only then acts: Chrome and the server never get ahead of the disk.
 */
export class Replica {
  readonly server: Conversation;
  readonly renewals: Renewals;
  /** When `use` last brought back what a tool had cleared. */
  rejoinedAt = Number.NEGATIVE_INFINITY;
  private readonly sites: Sites;
  /** The sites of each frame in which a login may be under way. */
  private readonly loginFrames = new Map<string, string[]>();
  private visited: SiteReplica[] = [];

  constructor(
    private readonly profileId: string,
    private readonly around: Surroundings,
    stored: readonly StoredSite[] = [],
  ) {
    this.sites = new Sites(around, stored);
    this.server = new Conversation(profileId, this.sites, around);
    this.renewals = new Renewals(this.sites, this.server, around);
  }

  get neverSync(): NeverSync {
    return this.around.neverSync;
  }

  /** Sites with an item that stays in this orb because it is past a limit. */
  get oversizedSites(): string[] {
    if (this.around.readOnly) return [];
    return [...this.sites.all.values()]
      .filter(({ slots, isCleared }) => !isCleared && [...slots.all.values()].some(({ kept }) => kept === true))
      .map(({ site }) => site);
  }

  /** Everything that Chrome is believed to hold. */
  get recordedItems(): Item[] {
    return [...this.sites.all.values()].flatMap(({ slots }) =>
      [...slots.all.values()].flatMap(({ chrome }) => chrome ?? []),
    );
  }

  /** Sites that a tool has signed this orb out of (M16). */
  get clearedSites(): string[] {
    return [...this.sites.all.values()].flatMap(({ site, slots, isCleared }) =>
      isCleared || [...slots.all.values()].some(({ kept }) => kept === 'cleared') ? site : [],
    );
  }

  /** What has happened to sign-ins here that the user should know of, each in one sentence. */
  get notices(): string[] {
    return this.sites.notices.sentences(this.around.now());
  }

  receive(message: ProfileMessage): void {
    if (message.type === 'leased') this.renewals.receive(message.id, message.answer);
    else this.server.receive(message);
  }

  disconnect(): void {
    this.server.disconnect();
    this.renewals.disconnect();
  }

  /** What to send now, and how many milliseconds until there may be more without any input. */
  takeMessages(): { messages: OrbMessage[]; retryIn?: number } {
    const { messages, retryIn } = this.server.takeMessages();
    for (const lease of this.renewals.takeMessages())
      messages.push({ type: 'lease', profileId: this.profileId, ...lease });
    const waits = [retryIn, this.renewals.retryIn].filter((ms) => ms !== undefined);
    return { messages, retryIn: waits.length > 0 ? Math.min(...waits) : undefined };
  }

  /** For each site, or each that has changed since the last call, which of its pages' requests Chrome must hold. */
  takeHoldRules(which: 'all' | 'changed'): Map<string, HoldRule | undefined> {
    const sites = which === 'all' ? [...this.sites.all.values()] : [...this.sites.toReview];
    this.sites.toReview.clear();
    return new Map(sites.map((site) => [site.site, holdRuleOf(site)]));
  }

  /** Says how far a login in a frame has come, or with no page that none is under way there. */
  setLoginPage(frame: string, page: LoginPage | undefined): void {
    const sites = [...new Set(page?.hosts.map(siteOfHost))];
    for (const name of new Set([...(this.loginFrames.get(frame) ?? []), ...sites])) {
      const site = this.sites.get(name);
      page && sites.includes(name) ? site.loginPages.set(frame, page) : site.loginPages.delete(frame);
      if (site.slots.differing.size > 0) this.sites.toWrite.add(site);
    }
    page ? this.loginFrames.set(frame, sites) : this.loginFrames.delete(frame);
  }

  /** A page has shown that the requests to these hosts since then were a login, or only fetched its form. */
  observePage(shows: PageEvidence, hosts: string[], since: number): void {
    for (const [site, own] of groupBy(hosts, siteOfHost))
      if (this.sites.all.get(site)?.slots.credentials.size) observePage(this.sites.touch(site), shows, own, since);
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
    const { past, slots } = this.sites.get(site);
    past.note(exchange);
    if (!exchange.logout) return;
    // A logout has nothing to remove where a page has hidden its token, or Chrome has evicted the cookie.
    const absent = [...slots.credentials].filter((key) => slots.get(key).missing && isInScope(exchange.hosts, key));
    const writes = absent.map((key) => ({ key, item: null, bySite: true }));
    if (writes.length > 0) this.observe({ site, writes, cause: { by: 'response', exchange } });
  }

  /** A script has removed these credentials, which may be a sign-out. Until that is known, Chrome gets no new values for them. */
  setUndecided(site: string, keys: string[]): void {
    this.sites.touch(site).undecided = keys;
  }

  /** Whether a page or response in this orb has written under this key since then. */
  wasWrittenSince(site: string, key: string, since: number): boolean {
    return !!this.sites.all.get(site)?.past.wasWrittenSince(key, since);
  }

  /** The site's requests that were answered since then. */
  exchangesSince(site: string, since: number): Exchange[] {
    return this.sites.all.get(site)?.past.exchanges.filter(({ answeredAt }) => answeredAt >= since) ?? [];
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
    const isCleared = this.wasJarEmptied(writes);
    for (const name of new Set([...writes.keys(), ...this.sites.all.keys()])) {
      const { slots } = this.sites.get(name);
      const interrupted = [...slots.writing];
      if (interrupted.length === 0 && !writes.has(name)) continue;
      const credentials = interrupted.filter((key) => mayWriteCredential(slots.get(key)));
      const site = this.sites.touch(name);
      const found = writes.get(name) ?? [];
      const cleared = found.filter(({ key, item }) => isCleared && (!item || isCookieKey(key)));
      if (cleared.length > 0) observe(site, { site: name, writes: cleared, cause: { by: 'clear' } });
      const rest = found.filter((write) => !cleared.includes(write));
      observe(site, { site: name, writes: rest, cause: { by: 'unknown' } }, credentials);
      for (const key of interrupted) slots.update(key, { intent: undefined });
    }
  }

  /** Everything that a new Chrome process must be given. Nothing that it lacks is a change (L5). */
  restart(): Item[] {
    return [...this.sites.all.keys()].flatMap((site) => restart(this.sites.touch(site)));
  }

  /** The orb may write again, so what it kept to itself gives way to the profile. */
  releaseKept(): void {
    this.rejoin();
    this.sites.notices.remove('read-only');
    for (const [name, { slots }] of this.sites.all)
      for (const key of [...slots.all.keys()]) this.sites.touch(name).release(key);
  }

  /** Brings back what a tool has cleared (M16). */
  rejoin(): void {
    this.rejoinedAt = this.around.now();
    for (const site of this.clearedSites) this.sites.touch(site).rejoin();
  }

  /** Whether Chrome has still to be given some of the profile. */
  get isWriting(): boolean {
    return [...this.sites.all.values()].some(({ slots }) => slots.writing.size > 0);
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

  /** M16: whether not one cookie is as it was, on several sites. On one site alone that may have been a logout. */
  private wasJarEmptied(writes: ReadonlyMap<string, Write[]>): boolean {
    const all = [...writes.values()].flat();
    const changed = new Set(all.map(({ key }) => key));
    const losing = [...writes.values()].filter((own) =>
      own.some(({ key, item, lapsed }) => isCookieKey(key) && !item && !lapsed),
    );
    const hasSurvivor = ({ slots }: SiteReplica) =>
      [...slots.all].some(([key, { chrome, missing }]) => isCookieKey(key) && chrome && !missing && !changed.has(key));
    return losing.length > 1 && ![...this.sites.all.values()].some(hasSurvivor);
  }
}
