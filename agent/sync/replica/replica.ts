import { groupBy } from '../../../shared/model/group.ts';
import { type Item, isCookieKey, siteOf, storageKeyIn } from '../../../shared/model/item.ts';
import type { NeverSync } from '../../../shared/model/never-sync.ts';
import type { DatabaseRecord } from '../../../shared/model/record.ts';
import { isInScope } from '../../../shared/model/scope.ts';
import { siteOfHost } from '../../../shared/model/site.ts';
import type { OrbMessage } from '../../../shared/protocol/sync.ts';
import type { HoldRule } from '../../chrome/held-request.ts';
import type { Burst, Exchange, LoginPage, Write } from './evidence/burst.ts';
import { LOGOUT_MS, REACTION_MS } from './evidence/credential-history.ts';
import { holdRuleOf } from './renewals/hold-rules.ts';
import { Renewals } from './renewals/renewals.ts';
import { awaits, restart, settle, takeChromeWrites } from './site/chrome-writes.ts';
import { type ChromeScan, differences } from './site/differences.ts';
import type { ChromeWrite } from './site/key-states.ts';
import { mayWriteCredential } from './site/key-states.ts';
import { type LoginEvidence, observe, observePage } from './site/observe.ts';
import { addEvidence, type PageObservation } from './site/sign-in-evidence.ts';
import type { ReplicaDependencies, SiteReplica } from './site/site-replica.ts';
import { Sites, type StoredSite } from './site/sites.ts';
import { type ProfileMessage, SyncClient } from './sync-client.ts';

/**
 * One profile in one orb, as a state machine with no I/O. After each input, the caller takes the Chrome writes and the
 * messages, stores the changed sites, and only then acts. So neither Chrome nor the server gets ahead of the disk.
 */
export class Replica {
  readonly server: SyncClient;
  readonly renewals: Renewals;
  /** When `use` last brought back what a tool had cleared. */
  rejoinedAt = Number.NEGATIVE_INFINITY;
  private readonly sites: Sites;
  /** The sites of each frame in which a login may be under way. */
  private readonly loginFrames = new Map<string, string[]>();
  private visited: SiteReplica[] = [];

  constructor(
    private readonly profileId: string,
    private readonly deps: ReplicaDependencies,
    stored: readonly StoredSite[] = [],
  ) {
    this.sites = new Sites(deps, stored);
    this.server = new SyncClient(profileId, this.sites, deps);
    this.renewals = new Renewals(this.sites, this.server, deps);
  }

  get neverSync(): NeverSync {
    return this.deps.neverSync;
  }

  /** Sites with an item that stays in this orb because it is past a limit. */
  get oversizedSites(): string[] {
    if (this.deps.readOnly) return [];
    return [...this.sites.all.values()]
      .filter(
        ({ keyStates, isCleared }) =>
          !isCleared && [...keyStates.all.values()].some(({ localOnly }) => localOnly === true),
      )
      .map(({ site }) => site);
  }

  /** Everything that Chrome is believed to hold. */
  get recordedItems(): Item[] {
    return [...this.sites.all.values()].flatMap(({ keyStates }) =>
      [...keyStates.all.values()].flatMap(({ chrome }) => chrome ?? []),
    );
  }

  /** Sites that a tool has signed this orb out of (M16). */
  get clearedSites(): string[] {
    return [...this.sites.all.values()].flatMap(({ site, keyStates, isCleared }) =>
      isCleared || [...keyStates.all.values()].some(({ localOnly }) => localOnly === 'cleared') ? site : [],
    );
  }

  /** What has happened to sign-ins here that the user should know of, each in one sentence. */
  get notices(): string[] {
    return this.sites.notices.sentences(this.deps.now());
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
    for (const lease of this.renewals.outbox.take())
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

  /** Records the stage of a login in a frame. With no `page`, the frame has no login under way. */
  setLoginPage(frame: string, page: LoginPage | undefined): void {
    const sites = [...new Set(page?.hosts.map(siteOfHost))];
    for (const name of new Set([...(this.loginFrames.get(frame) ?? []), ...sites])) {
      const site = this.sites.get(name);
      page && sites.includes(name) ? site.loginPages.set(frame, page) : site.loginPages.delete(frame);
      if (site.keyStates.differing.size > 0) this.sites.toWrite.add(site);
    }
    page ? this.loginFrames.set(frame, sites) : this.loginFrames.delete(frame);
  }

  /** A page has shown that the requests to these hosts since then were a login, or only fetched its form. */
  observePage(shows: LoginEvidence, hosts: string[], since: number): void {
    for (const [site, own] of groupBy(hosts, siteOfHost))
      if (this.sites.all.get(site)?.keyStates.credentials.size) observePage(this.sites.touch(site), shows, own, since);
  }

  /** H6: a page has shown something of a host's sign-in. */
  addEvidence(observation: PageObservation): void {
    const name = siteOfHost(observation.host);
    const site = observation.saw === 'tab-login' ? this.sites.get(name) : this.sites.all.get(name);
    if (!site) return;
    addEvidence(site, observation);
    if (site.unsentEvidence.length > 0) this.sites.toSend.add(site);
  }

  observe(burst: Burst): void {
    if (burst.writes.length > 0 || this.sites.all.has(burst.site)) observe(this.sites.touch(burst.site), burst);
  }

  note(site: string, exchange: Exchange): void {
    for (const { history } of this.visited)
      if (history.recent(exchange.answeredAt, LOGOUT_MS).length === 0) history.exchanges = [];
    this.visited = [
      ...new Set([...this.visited.filter(({ history }) => history.exchanges.length > 0), this.sites.get(site)]),
    ];
    const { history, keyStates } = this.sites.get(site);
    history.note(exchange);
    if (!exchange.logout) return;
    // A logout must also end credentials that are absent from Chrome: a token kept in memory, or an evicted cookie.
    const absent = [...keyStates.credentials].filter(
      (key) => keyStates.get(key).missing && isInScope(exchange.hosts, key),
    );
    const writes = absent.map((key) => ({ key, item: null, bySite: true }));
    if (writes.length > 0) this.observe({ site, writes, cause: { by: 'response', exchange } });
  }

  /** A script has removed these credentials, which may be a sign-out. Until that is known, Chrome gets no new values for them. */
  setUndecided(site: string, keys: string[]): void {
    this.sites.touch(site).undecided = keys;
  }

  /** Whether a page or response in this orb has written under this key since then. */
  wasWrittenSince(site: string, key: string, since: number): boolean {
    return !!this.sites.all.get(site)?.history.wasWrittenSince(key, since);
  }

  /** Whether this host has been given a credential in this orb since then. */
  hasCredentialSince(host: string, since: number): boolean {
    const { keyStates, history } = this.sites.get(siteOfHost(host));
    return history.keysWrittenSince(since).some((key) => isInScope([host], key) && keyStates.credentials.has(key));
  }

  /** The site's requests that were answered since then. */
  exchangesSince(site: string, since: number): Exchange[] {
    return this.sites.all.get(site)?.history.exchanges.filter(({ answeredAt }) => answeredAt >= since) ?? [];
  }

  /** Whether the site has just answered a request after which a page would store or remove a token. */
  isAtSignIn(site: string): boolean {
    const recent = this.sites.all.get(site)?.history.recent(this.deps.now(), REACTION_MS) ?? [];
    return recent.some(({ logout, refused, login }) => logout || refused || login === 'likely');
  }

  /** Whether this is the echo of a write by the agent. */
  expects(site: string, write: Write): boolean {
    return this.sites.get(site).keyStates.isEcho(write);
  }

  /** What Chrome is believed to hold under a key. `orHidden` includes a value that is absent but not signed out. */
  recorded(site: string, key: string, { orHidden = false } = {}): Item | null {
    const keyState = this.sites.all.get(site)?.keyStates.get(key);
    return keyState && (orHidden || !keyState.missing) ? keyState.chrome : null;
  }

  /** The IndexedDB records and marks that Chrome or the server has under a storage key. */
  records(site: string, storageKey: string): DatabaseRecord[] {
    const { keyStates } = this.sites.get(site);
    const items = [...keyStates.records].map((key) => keyStates.get(key).chrome ?? keyStates.get(key).server?.item);
    return items.filter((item): item is DatabaseRecord => item?.kind === 'record' && item.storageKey === storageKey);
  }

  get recordStorageKeys(): string[] {
    return [...this.sites.all.keys()].flatMap((site) => this.recordStorageKeysOf(site));
  }

  recordStorageKeysOf(site: string): string[] {
    return [...new Set([...(this.sites.all.get(site)?.keyStates.records ?? [])].map(storageKeyIn))];
  }

  /** Retries the IndexedDB records that Chrome refused, since their object store may exist now. */
  retryRecords(site: string): void {
    const { keyStates } = this.sites.get(site);
    const missing = [...keyStates.records].filter((key) => keyStates.get(key).missing);
    for (const key of missing) this.sites.touch(site).keyStates.update(key, { chrome: null, missing: undefined });
  }

  /** How long the site's next change has to wait (L8). */
  delayOf(site: string): number {
    return this.sites.all.get(site)?.rateLimiter.delay(this.deps.now()) ?? 0;
  }

  /** Where a scan of Chrome differs from what the replica believes it holds, by site. */
  compare({ items, covers }: ChromeScan, only?: string): Map<string, Write[]> {
    const found = groupBy(items, (item) => (this.deps.neverSync.excludes(item) ? undefined : siteOf(item)));
    const writes = new Map<string, Write[]>();
    for (const site of new Set([...(only ? [only] : this.sites.all.keys()), ...found.keys()])) {
      const differing = differences(this.sites.get(site).keyStates, found.get(site) ?? [], covers, this.deps.now());
      if (differing.length > 0) writes.set(site, differing);
    }
    return writes;
  }

  /** Records what a Chrome did while no agent was watching it. */
  adopt(writes: ReadonlyMap<string, Write[]>): void {
    const isCleared = this.wasJarEmptied(writes);
    for (const name of new Set([...writes.keys(), ...this.sites.all.keys()])) {
      const { keyStates } = this.sites.get(name);
      const interrupted = [...keyStates.writing];
      if (interrupted.length === 0 && !writes.has(name)) continue;
      const credentials = interrupted.filter((key) => mayWriteCredential(keyStates.get(key)));
      const site = this.sites.touch(name);
      const found = writes.get(name) ?? [];
      const cleared = found.filter(({ key, item }) => isCleared && (!item || isCookieKey(key)));
      if (cleared.length > 0) observe(site, { site: name, writes: cleared, cause: { by: 'clear' } });
      const rest = found.filter((write) => !cleared.includes(write));
      observe(site, { site: name, writes: rest, cause: { by: 'unknown' } }, credentials);
      for (const key of interrupted) keyStates.update(key, { intent: undefined });
    }
  }

  /** Everything that a new Chrome process must be given. Nothing that it lacks is a change (L5). */
  restart(): Item[] {
    return [...this.sites.all.keys()].flatMap((site) => restart(this.sites.touch(site)));
  }

  /** The orb is no longer read-only, so the profile's values replace its local-only ones. */
  releaseLocalOnly(): void {
    this.rejoin();
    this.sites.notices.remove('read-only');
    for (const [name, { keyStates }] of this.sites.all)
      for (const key of [...keyStates.all.keys()]) this.sites.touch(name).release(key);
  }

  /** Brings back what a tool has cleared (M16). */
  rejoin(): void {
    this.rejoinedAt = this.deps.now();
    for (const site of this.clearedSites) this.sites.touch(site).rejoin();
  }

  /** Whether some writes into Chrome have not been confirmed yet. */
  get isWriting(): boolean {
    return [...this.sites.all.values()].some(({ keyStates }) => keyStates.writing.size > 0);
  }

  settle(site: string, chromeWrites: readonly ChromeWrite[], outcome: 'held' | 'refused' | 'failed'): void {
    settle(this.sites.touch(site), chromeWrites, outcome);
  }

  awaits(site: string, chromeWrite: ChromeWrite): boolean {
    return awaits(this.sites.get(site), chromeWrite);
  }

  takeChromeWrites(): Map<string, ChromeWrite[]> {
    const chromeWrites = new Map<string, ChromeWrite[]>();
    // During the final upload the server sends no updates, so the copy of its state is out of date.
    if (this.server.isInFinalUpload) return chromeWrites;
    for (const site of this.sites.toWrite) {
      const due = takeChromeWrites(site);
      this.sites.unstored.add(site);
      if (due.length > 0) chromeWrites.set(site.site, due);
    }
    this.sites.toWrite.clear();
    return chromeWrites;
  }

  takeUnstoredSites(): StoredSite[] {
    return this.sites.takeUnstoredSites();
  }

  /** M16: whether every cookie is gone or changed, on several sites. On a single site that could be a logout. */
  private wasJarEmptied(writes: ReadonlyMap<string, Write[]>): boolean {
    const all = [...writes.values()].flat();
    const changed = new Set(all.map(({ key }) => key));
    const losing = [...writes.values()].filter((own) =>
      own.some(({ key, item, isDropped }) => isCookieKey(key) && !item && !isDropped),
    );
    const hasSurvivor = ({ keyStates }: SiteReplica) =>
      [...keyStates.all].some(
        ([key, { chrome, missing }]) => isCookieKey(key) && chrome && !missing && !changed.has(key),
      );
    return losing.length > 1 && ![...this.sites.all.values()].some(hasSurvivor);
  }
}
