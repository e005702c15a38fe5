import type { Receipt } from '../../../../shared/model/change.ts';
import { isCredential } from '../../../../shared/model/credential.ts';
import { type Item, isCookieKey, keyOf } from '../../../../shared/model/item.ts';
import type { NeverSync } from '../../../../shared/model/never-sync.ts';
import type { RenewalRoute } from '../../../../shared/model/renewal-routes.ts';
import { hostOfKey, isInScope, overlaps, type Scope, toScope, WHOLE_SITE } from '../../../../shared/model/scope.ts';
import type { SignInEvidence } from '../../../../shared/model/sign-in-state.ts';
import { type SignOuts, signOutsOf } from '../../../../shared/model/sign-outs.ts';
import type { StoredItem } from '../../../../shared/model/site-state.ts';
import type { Snapshot, Update } from '../../../../shared/protocol/sync.ts';
import type { LoginPage, RecentRenewal } from '../evidence/burst.ts';
import { CredentialHistory, type Retired } from '../evidence/credential-history.ts';
import { TokenHistory, type TokenPlace } from '../evidence/token-history.ts';
import { buildReplay } from './changes.ts';
import { clockOffset, shiftStoredItem } from './clock.ts';
import type { Evictions } from './eviction.ts';
import type { ChromeWrite } from './key-states.ts';
import { KeyStates } from './key-states.ts';
import type { NoticeKind, Notices } from './notices.ts';
import { Queue, type Queued } from './queue.ts';
import { RateLimiter } from './rate-limiter.ts';

export interface ReplicaDependencies {
  readOnly: boolean;
  /** A read-only orb still sends the tokens that it renews (P8). */
  renew: boolean;
  neverSync: NeverSync;
  now(): number;
  newId(): string;
}

/** What is stored of a site besides its keys. */
export interface SiteHeader {
  version: string;
  serverEpoch: number;
  chromeEpoch: number;
  queue: Queued[];
  lost: Queue['lost'];
  retired: Retired[];
  /** A header of format 1 has none of the rest. */
  signOuts?: SignOuts;
  routes?: RenewalRoute[];
  tokenHistory?: TokenPlace[];
  isCleared?: boolean;
  clockOffset?: number;
}

/** What the sites of one profile have in common. */
export interface ProfileContext {
  deps: ReplicaDependencies;
  evictions: Evictions;
  notices: Notices;
}

/** One site in one orb: what the server holds, what Chrome holds, and the changes between them. */
export class SiteReplica {
  version: string;
  readonly keyStates = new KeyStates();
  readonly queue: Queue;
  readonly history: CredentialHistory;
  readonly rateLimiter = new RateLimiter();
  readonly tokenHistory: TokenHistory;
  /** Requests that the agent held and that have lately gone out. */
  readonly renewals = new Set<RecentRenewal>();
  /** By frame. */
  readonly loginPages = new Map<string, LoginPage>();
  /** Writes that do not come from the server, and that the driver has yet to take. */
  readonly localChromeWrites: ChromeWrite[] = [];
  signOuts: SignOuts;
  routes: RenewalRoute[];
  /** A tool emptied Chrome, so this orb keeps out of the site's sign-in until it logs in or rejoins (M16). */
  isCleared: boolean;
  /** Seconds by which this orb's clock is ahead of the server's. */
  clockOffset: number;
  serverEpoch: number;
  /** The epoch that Chrome has reached: how many of the site's sign-outs have been applied to it. */
  chromeEpoch: number;
  /** Credentials whose removal by a script may yet be taken back (M15). */
  undecided: string[] = [];
  /** What pages have shown of sign-ins (H6), each with the change that must be acknowledged first. It is not stored. */
  unsentEvidence: { evidence: SignInEvidence; after?: Queued }[] = [];
  lastEvidence?: { text: string; at: number };
  hasSeenLoginPage = false;
  /** Cookies that count as a login's only because that login set no credential of its own. */
  promotedKeys: ReadonlySet<string> = new Set();
  echoedAt = Number.NEGATIVE_INFINITY;
  /** The last logout here, and the credentials that have come from other orbs since. */
  logout?: { at: number; received: Set<string> };

  constructor(
    readonly site: string,
    private readonly context: ProfileContext,
    header?: SiteHeader,
  ) {
    this.version = header?.version ?? '';
    this.serverEpoch = header?.serverEpoch ?? 0;
    this.chromeEpoch = header?.chromeEpoch ?? 0;
    this.queue = new Queue(header?.queue, header?.lost);
    this.history = new CredentialHistory(header?.retired);
    this.signOuts = signOutsOf({ epoch: this.serverEpoch, signOuts: header?.signOuts });
    this.routes = header?.routes ?? [];
    this.tokenHistory = new TokenHistory(header?.tokenHistory);
    this.isCleared = header?.isCleared ?? false;
    this.clockOffset = header?.clockOffset ?? 0;
  }

  get deps(): ReplicaDependencies {
    return this.context.deps;
  }

  get evictions(): Evictions {
    return this.context.evictions;
  }

  get header(): SiteHeader {
    const { version, serverEpoch, chromeEpoch, queue, history, signOuts, routes, isCleared, clockOffset } = this;
    return {
      ...{ version, serverEpoch, chromeEpoch, queue: queue.entries, lost: queue.lost, retired: history.signedOut },
      ...{ signOuts, routes, tokenHistory: this.tokenHistory.places, isCleared, clockOffset },
    };
  }

  receive({ version, epoch, put, remove, signOuts = this.signOuts, routes = this.routes }: Omit<Update, 'site'>): void {
    const incoming = new Map<string, StoredItem | null>(remove.map((key) => [key, null]));
    for (const held of put) incoming.set(keyOf(held.item), shiftStoredItem(held, this.clockOffset));
    const moved = signOuts.flatMap(([host, at]) => (at > this.serverEpoch ? host : []));
    const loggedIn: string[] = [];
    const ownLogins = this.queue.loginIds;
    for (const [key, server] of incoming) {
      const { server: old, provenance, localOnly } = this.keyStates.get(key);
      const isNew = old?.item.value !== server?.item.value;
      if (isNew && (isCredential(old?.item) || isCredential(server?.item))) {
        moved.push(hostOfKey(key));
        const isRenewal = (server?.renewals ?? 0) > (old?.renewals ?? 0) && server?.loginId === old?.loginId;
        this.tokenHistory.record(key, old?.item ?? null, server?.item ?? null, isRenewal);
      }
      const isKnownLogin = [old, provenance].some((known) => known?.login && known.loginId === server?.loginId);
      if (server?.login && !isKnownLogin && !ownLogins.includes(server.loginId) && !this.queue.hasWritten(server.item))
        loggedIn.push(hostOfKey(key));
      const staysOut = this.isCleared && !!server && this.isLocalOnly(key, server.item);
      this.keyStates.update(key, { server, localOnly: staysOut || (isNew ? undefined : localOnly) });
    }
    // Replace all of a local-only sign-in, so that it never mixes with the profile's.
    const movedHosts = toScope(moved);
    if (!this.isCleared)
      for (const key of [...this.keyStates.credentials]) if (isInScope(movedHosts, key)) this.release(key);
    if (loggedIn.length > 0) this.endLoginPages(toScope(loggedIn));
    Object.assign(this, { version, serverEpoch: epoch, signOuts, routes });
  }

  replace({ version, epoch, items, signOuts, routes = [] }: Snapshot): void {
    const mirror = [...this.keyStates.all.values()].flatMap(({ server }) => server ?? []);
    // A site with no version was deleted by the server, and must not be sent to it again.
    if (version && epoch < this.serverEpoch && !this.deps.readOnly) {
      const restored = items.map((held) => shiftStoredItem(held, this.clockOffset));
      const replay = buildReplay({ epoch: this.serverEpoch, items: mirror }, { epoch, items: restored });
      this.queue.entries.unshift(...replay.map((newChange) => ({ change: this.identify(newChange) })));
    }
    const remove = mirror.map(({ item }) => keyOf(item));
    this.receive({ version, epoch, put: items, remove, signOuts: signOutsOf({ epoch, signOuts }), routes });
  }

  acknowledge(id: string, receipt: Receipt): void {
    const change = this.queue.entries[0]?.change;
    if (change?.id !== id) return;
    this.chromeEpoch = Math.max(0, this.chromeEpoch + this.queue.acknowledge(change, receipt));
    for (const key of receipt.tooLarge) this.keyStates.update(key, { localOnly: true });
    if (change.action !== 'login') return;
    if (receipt.refused.length === 0) {
      this.context.notices.remove('lost-login', this.site);
    } else {
      this.history.noteLogin('lost', change.scope ?? [WHOLE_SITE], this.deps.now());
      this.notify('lost-login');
    }
  }

  /** L10: shifts the expiry of the server's values if the clock offset has changed. Returns whether it has. */
  setClock(serverNow: number): boolean {
    const by = clockOffset(this.clockOffset, serverNow, this.deps.now()) - this.clockOffset;
    if (by === 0) return false;
    for (const [key, { server }] of [...this.keyStates.all])
      if (server) this.keyStates.update(key, { server: shiftStoredItem(server, by) });
    this.clockOffset += by;
    return true;
  }

  /** Whether Chrome has the profile's value, and nothing is on its way in either direction. */
  isSettled(key: string): boolean {
    return (
      !this.keyStates.differing.has(key) && !this.keyStates.writing.has(key) && !this.queue.credentialKeys.includes(key)
    );
  }

  /** Whether a write of this item stays in this orb. */
  isLocalOnly(key: string, item: Item | null | undefined): boolean {
    return this.deps.readOnly || (this.isCleared && (isCookieKey(key) || isCredential(item)));
  }

  /** After a clearing, also cancels the server's values that have not been written into Chrome yet. */
  keepSignedOut(): void {
    for (const key of [...this.keyStates.differing]) {
      const { server } = this.keyStates.get(key);
      if (server && this.isLocalOnly(key, server.item)) this.keyStates.update(key, { localOnly: true });
    }
  }

  /** Ends a clearing, after which Chrome gets the profile's values back. */
  rejoin(): void {
    for (const [key, { localOnly }] of [...this.keyStates.all])
      if (this.isCleared || localOnly === 'cleared') this.release(key);
    this.isCleared = false;
  }

  release(key: string): void {
    if (this.keyStates.get(key).localOnly) this.keyStates.update(key, { localOnly: undefined });
  }

  notify(kind: NoticeKind): void {
    this.context.notices.add(kind, this.site, this.deps.now());
  }

  identify<T>(newChange: T): T & { id: string; site: string } {
    return { ...newChange, id: this.deps.newId(), site: this.site };
  }

  /** Another orb has logged in, so the forms that are open here have nothing left to do. */
  private endLoginPages(scope: Scope): void {
    this.history.noteLogin('elsewhere', scope, this.deps.now());
    for (const [frame, { hosts }] of this.loginPages) if (overlaps(hosts, scope)) this.loginPages.delete(frame);
  }
}
