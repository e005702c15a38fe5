import { prunableItems } from '../../shared/merge/ageing.ts';
import { decideLease } from '../../shared/merge/leases.ts';
import { isOnlyRenewal, merge, type Plan, refusalOf } from '../../shared/merge/merge.ts';
import { afterChange, afterEvidence, afterImport } from '../../shared/merge/sign-in-states.ts';
import type { Change, Receipt } from '../../shared/model/change.ts';
import { keyOf, sizeOf } from '../../shared/model/item.ts';
import type { LeaseAnswer, LeaseRequest } from '../../shared/model/lease.ts';
import { hostsOfRoute } from '../../shared/model/renewal-routes.ts';
import { overlaps, type Scope } from '../../shared/model/scope.ts';
import type { HostSignIn, SignInEvidence } from '../../shared/model/sign-in-state.ts';
import { withoutOldest } from '../../shared/model/sign-outs.ts';
import { siteOfHost } from '../../shared/model/site.ts';
import type { Delta, SiteState } from '../../shared/model/site-state.ts';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import type { Update } from '../../shared/protocol/sync.ts';
import { countOverLimit } from './head-lists.ts';
import {
  type Activity,
  type Commit,
  EMPTY_SITE_MS,
  type SignInEvent,
  type SiteHead,
  type SyncDependencies,
} from './interfaces.ts';
import type { LoadedSite, ProfileCache } from './profile-cache.ts';
import { withReceipt } from './receipts.ts';
import { eventsOf, withRecords } from './sign-in-records.ts';
import { headOf, SiteEdits } from './site-edits.ts';

/** An orb's change, or the owner's. The owner's is built from the site's current state, and can set its log entry. */
export type PendingChange =
  | { site: string; threadId: string; connection: string; change: Change; renewalsOnly: boolean }
  | {
      site: string;
      threadId?: undefined;
      make(state: SiteState): Omit<Change, 'id' | 'site'>;
      loggedAs?: ActivityKind;
    };

export interface PendingLease {
  site: string;
  threadId: string;
  request: LeaseRequest;
}

export interface PendingEvidence {
  site: string;
  evidence: SignInEvidence;
}

/** On a site that rewrites its cookie in every response, orbs conflict constantly, which must not fill the log. */
const CONFLICT_LOG_GAP_MS = 60_000;

export interface ChangeResult {
  receipt: Receipt;
  update?: Update;
}

/** Merges changes into one commit. It mutates the cached sites, so they must be unloaded if the commit fails. */
export class CommitBuilder {
  readonly signInEvents: SignInEvent[] = [];
  private readonly sites: SiteEdits;
  private readonly receipts = new Map<string, Commit['receipts'][number]>();
  private readonly activity: Activity[] = [];
  private notable = false;

  constructor(
    private readonly cache: ProfileCache,
    private readonly deps: SyncDependencies,
    inUse: ReadonlySet<string>,
  ) {
    this.sites = new SiteEdits(cache, inUse, deps.newId);
  }

  add(pending: PendingChange, loaded: LoadedSite): ChangeResult {
    const { site } = pending;
    const { state, receipts } = loaded;
    if (pending.threadId === undefined) {
      return this.merge({ id: this.deps.newId(), site, ...pending.make(state) }, loaded, null, pending.loggedAs);
    }
    const { threadId, connection, change } = pending;
    const earlier = receipts.get(threadId) ?? [];
    const known = earlier.find(([id]) => id === change.id);
    if (known) return { receipt: known[2] };
    if (pending.renewalsOnly && !isOnlyRenewal(state, change)) return { receipt: refusalOf(change) };

    const outcome = this.merge(change, loaded, threadId);
    // Keep no receipt for a site that does not exist, or an orb could fill the store by naming such sites.
    if (!this.sites.headOf(site)) return outcome;
    const history = withReceipt(earlier, [change.id, connection, outcome.receipt]);
    receipts.set(threadId, history);
    this.receipts.set(`${threadId} ${site}`, { site, threadId, history });
    return outcome;
  }

  lease({ site, threadId, request }: PendingLease, { state }: LoadedSite): LeaseAnswer {
    const head = this.sites.headOf(site);
    if (!head) return { granted: true };
    const now = this.deps.now();
    const isNew = state.leases.every(({ id }) => id !== request.id);
    const { leases, answer } = decideLease(state.leases, request, threadId, now);
    if (leases === state.leases) return answer;
    // Always keep the newest lease, whatever its size, or it would not exclude other orbs.
    state.leases = leases.slice(Math.min(countOverLimit(leases, this.sites.listLimit), leases.length - 1));
    this.sites.write({ ...head, leases: state.leases });
    if (isNew && answer.earlier === 'unknown')
      this.activity.push({ at: now, kind: 'uncoordinated-renewal', site, threadId });
    return answer;
  }

  /** Returns an update only if this creates the site, as a token in sessionStorage alone does. */
  addEvidence({ site, evidence }: PendingEvidence, { state }: LoadedSite): Update | undefined {
    if (this.cache.neverSync.excludesHost(evidence.host)) return undefined;
    const now = this.deps.now();
    const changed = afterEvidence(state, evidence, now);
    if (changed.length === 0) return undefined;
    this.setSignIns(state, changed, evidence.saw === 'login' || evidence.saw === 'tool');
    const head = this.sites.headOf(site);
    if (!head) return this.apply(site, state, { epoch: 0, put: [], remove: [] }, now);
    this.sites.write(headOf(site, state, head.version, head.updatedAt, this.sites.listLimit));
    return undefined;
  }

  /** Removes expired and surplus cookies (D7). Returns an update if the site lost items and still exists. */
  sweep(site: string, { state }: LoadedSite): Update | undefined {
    const head = this.sites.headOf(site);
    if (!head) return undefined;
    const now = this.deps.now();
    const delta = { epoch: state.epoch, put: [], remove: prunableItems(state, now) };
    const isLeftEmpty = delta.remove.length === state.items.size && state.epoch === 0;
    if (isLeftEmpty && (head.count > 0 ? !head.routes : head.updatedAt + EMPTY_SITE_MS <= now)) {
      state.apply(delta);
      this.sites.drop(site);
    } else if (delta.remove.length > 0) {
      return this.apply(site, state, delta, head.updatedAt);
    } else {
      this.sites.write(headOf(site, state, head.version, head.updatedAt, this.sites.listLimit));
    }
    return undefined;
  }

  /** The sites that were evicted or dropped. Subscribers get a snapshot of each after the commit. */
  get emptied(): SiteHead[] {
    return this.sites.emptied.filter((head) => (this.sites.headOf(head.site)?.version ?? '') === head.version);
  }

  finish(): Commit {
    const { profileId, seq } = this.cache;
    const notable = this.notable || this.activity.length > 0 || this.emptied.length > 0;
    const receipts = [...this.receipts.values()].filter(({ site }) => this.sites.headOf(site));
    return { profileId, seq, ...this.sites.finish(), receipts, activity: this.activity, notable };
  }

  private merge(change: Change, loaded: LoadedSite, threadId: string | null, loggedAs?: ActivityKind): ChangeResult {
    const { state } = loaded;
    const { site } = change;
    const { neverSync } = this.cache;
    const operations = change.operations.filter(({ item }) => !item || !neverSync.excludes(item));
    const untouched = { epoch: change.epoch, refused: [], tooLarge: [] };
    if (!this.sites.headOf(site) && neverSync.excludesHost(site)) return { receipt: untouched };
    const now = this.deps.now();
    const wasSignedIn = state.hasLogin(now);
    const mayLackSpace = operations.reduce((sum, { item }) => sum + sizeOf(item), 0) > this.sites.freeSpace;
    const plan = merge(
      state,
      { ...change, operations },
      now,
      mayLackSpace ? this.sites.spaceAfterEviction : this.sites.freeSpace,
    );
    // Evict other sites only for the operations that the merge has accepted.
    const growth = plan.delta ? growthOf(state, plan.delta) : 0;
    if (growth > 0) {
      if (state.items.size === 0 && !this.sites.evictForNewSite(now))
        return { receipt: { ...untouched, tooLarge: change.operations.map(({ key }) => key) } };
      this.sites.evictForSpace(growth);
    }
    const forgotten = loggedAs === 'forgot' ? (change.scope ?? []) : [];
    const delta = this.withListsTrimmed(site, state, plan.delta, forgotten);
    const { signIns } = state;
    if (plan.delta) {
      const isImport = loggedAs === 'imported';
      const changed = isImport ? afterImport(state, change, now) : afterChange(state, change, plan.delta, now);
      const isWanted = ({ host }: HostSignIn) => siteOfHost(host) === site && !overlaps(forgotten, [host]);
      this.setSignIns(state, changed.filter(isWanted), isImport);
    }
    const isRemoved = ({ host }: HostSignIn) => overlaps(forgotten, [host]) || neverSync.excludesHost(host);
    if (state.signIns.some(isRemoved)) state.signIns = state.signIns.filter((record) => !isRemoved(record));
    const written = delta ?? (state.signIns !== signIns && { epoch: state.epoch, put: [], remove: [] });
    const update = written ? this.apply(site, state, written, now) : undefined;
    const kind = loggedAs ?? activityOf(change, plan, wasSignedIn, state.hasLogin(now));
    const isRoutine = kind === 'lost-conflict' && !change.action;
    if (kind && !(isRoutine && now - (loaded.conflictLoggedAt ?? 0) < CONFLICT_LOG_GAP_MS)) {
      this.activity.push({ at: now, kind, site, threadId });
      if (isRoutine) loaded.conflictLoggedAt = now;
    }
    return { receipt: plan.receipt, update };
  }

  private setSignIns(state: SiteState, changed: HostSignIn[], isNew: boolean): void {
    if (changed.length === 0) return;
    const { profileId } = this.cache;
    for (const event of eventsOf(state.signIns, changed, isNew)) this.signInEvents.push({ ...event, profileId });
    state.signIns = withRecords(state.signIns, changed, this.sites.listLimit);
    this.notable = true;
  }

  /**
   * Removes forgotten and excluded hosts from a site's routes and sign-outs (X3), and drops the oldest elements of a
   * list that has grown past its limit (D5).
   */
  private withListsTrimmed(site: string, state: SiteState, planned: Delta | null, forgotten: Scope): Delta | null {
    const delta = planned ?? { epoch: state.epoch, put: [], remove: [] };
    const isExcluded = (host: string) => this.cache.neverSync.excludesHost(host);
    const { routes = state.routes, signOuts = state.signOuts } = delta;
    const { listLimit } = this.sites;
    const allowed = routes.filter((route) => {
      const hosts = hostsOfRoute(route);
      return !overlaps(forgotten, hosts) && ![site, ...hosts].some(isExcluded);
    });
    const trimmed = delta.routes ? allowed.slice(countOverLimit(allowed, listLimit)) : allowed;
    const unnamed = Math.max(
      signOuts.findLastIndex(([host]) => isExcluded(host)) + 1,
      delta.signOuts ? countOverLimit(signOuts, listLimit) : 0,
    );
    if (trimmed.length === routes.length && unnamed === 0) return planned;
    return { ...delta, routes: trimmed, signOuts: withoutOldest(signOuts, unnamed) };
  }

  private apply(site: string, state: SiteState, delta: Delta, updatedAt: number): Update {
    const old = this.sites.headOf(site);
    const head = headOf(site, state.apply(delta), this.deps.newId(), updatedAt, this.sites.listLimit);
    const now = this.deps.now();
    this.notable ||= !old?.count !== !head.count || (old?.signedInUntil ?? 0) > now !== head.signedInUntil > now;
    this.sites.write(head, delta);
    return { site, version: head.version, ...delta };
  }
}

function growthOf({ items }: SiteState, { put, remove }: Delta): number {
  const keys = [...remove, ...put.map(({ item }) => keyOf(item))];
  const freed = keys.reduce((sum, key) => sum + sizeOf(items.get(key)?.item), 0);
  return put.reduce((sum, { item }) => sum + sizeOf(item), 0) - freed;
}

function activityOf(change: Change, plan: Plan, wasSignedIn: boolean, isSignedIn: boolean): ActivityKind | undefined {
  if (change.uncoordinated) return 'uncoordinated-renewal';
  const refused = new Set(plan.receipt.refused);
  if (change.operations.some(({ key, role }) => refused.has(key) && role !== 'visitor')) return 'lost-conflict';
  // The merge can count the removal of a visitor's cookie as a sign-out, but a person would not.
  if (plan.signedOut) return change.action === 'logout' || (wasSignedIn && !isSignedIn) ? 'signed-out' : undefined;
  return plan.delta && isSignedIn && (change.action === 'login' || !wasSignedIn) ? 'signed-in' : undefined;
}
