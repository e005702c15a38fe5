import type { Change, Receipt } from '../../shared/merge/change.ts';
import { decideLease, type LeaseAnswer, type LeaseRequest } from '../../shared/merge/leases.ts';
import { isOnlyRenewal, merge, type Plan, refusalOf } from '../../shared/merge/merge.ts';
import type { Delta, Held, SiteState } from '../../shared/merge/site-state.ts';
import { keyOf } from '../../shared/model/item.ts';
import { MAX_PROFILE_SIZE, MAX_SITES } from '../../shared/model/limits.ts';
import { hostOfKey, WHOLE_SITE } from '../../shared/model/scope.ts';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import type { Update } from '../../shared/protocol/sync.ts';
import type { Activity, Commit, SiteHead, Surroundings } from './ports.ts';
import type { OpenSite, ProfileCache } from './profile-cache.ts';
import { withReceipt } from './receipts.ts';

/** An orb's change, or the owner's, which is made on the site's current state and may have its own name in the log. */
export type Proposal =
  | { site: string; threadId: string; connection: string; change: Change; renewalsOnly: boolean }
  | {
      site: string;
      threadId?: undefined;
      make(state: SiteState): Omit<Change, 'id' | 'site'>;
      loggedAs?: ActivityKind;
    };

export interface LeaseProposal {
  site: string;
  threadId: string;
  request: LeaseRequest;
}

/** Orbs on a site that rewrites its cookie in every response conflict all the time, which must not fill the log. */
const CONFLICT_LOG_GAP_MS = 60_000;

export interface Outcome {
  receipt: Receipt;
  update?: Update;
}

/** Merges changes into one commit. It alters the open sites as it goes, so they must be dropped if that fails. */
export class Draft {
  private readonly sites = new Map<string, { head: SiteHead; items: Map<string, Held | null> }>();
  private readonly receipts = new Map<string, Commit['receipts'][number]>();
  private readonly activity: Activity[] = [];
  private notable = false;
  private growth = 0;
  private newSites = 0;

  constructor(
    private readonly cache: ProfileCache,
    private readonly around: Surroundings,
  ) {}

  add(proposal: Proposal, open: OpenSite): Outcome {
    const { site } = proposal;
    const { state, receipts } = open;
    if (proposal.threadId === undefined) {
      return this.merge({ id: this.around.newId(), site, ...proposal.make(state) }, open, null, proposal.loggedAs);
    }
    const { threadId, connection, change } = proposal;
    const earlier = receipts.get(threadId) ?? [];
    const known = earlier.find(([id]) => id === change.id);
    if (known) return { receipt: known[2] };
    if (proposal.renewalsOnly && !isOnlyRenewal(state, change)) return { receipt: refusalOf(change) };

    const outcome = this.merge(change, open, threadId);
    // Nothing was applied to a site that does not exist, and an orb could name such sites without end.
    if (!this.headOf(site)) return outcome;
    const kept = withReceipt(earlier, [change.id, connection, outcome.receipt]);
    receipts.set(threadId, kept);
    this.receipts.set(`${threadId} ${site}`, { site, threadId, kept });
    return outcome;
  }

  lease({ site, threadId, request }: LeaseProposal, { state }: OpenSite): LeaseAnswer {
    const head = this.headOf(site);
    if (!head) return { granted: true };
    const now = this.around.now();
    const isNew = state.leases.every(({ id }) => id !== request.id);
    const { leases, answer } = decideLease(state.leases, request, threadId, now);
    if (leases === state.leases) return answer;
    state.leases = leases;
    this.sites.set(site, { head: { ...head, leases }, items: this.sites.get(site)?.items ?? new Map() });
    if (isNew && answer.earlier === 'unknown')
      this.activity.push({ at: now, kind: 'uncoordinated-renewal', site, threadId });
    return answer;
  }

  finish(): Commit {
    const sites = [...this.sites.values()].map(({ head, items }) => {
      const written: Commit['sites'][number] = { head, put: [], remove: [] };
      for (const [key, held] of items) held ? written.put.push(held) : written.remove.push(key);
      return written;
    });
    const { profileId, seq } = this.cache;
    const notable = this.notable || this.activity.length > 0;
    return { profileId, seq, sites, receipts: [...this.receipts.values()], activity: this.activity, notable };
  }

  private headOf(site: string): SiteHead | undefined {
    return this.sites.get(site)?.head ?? this.cache.heads.get(site);
  }

  private merge(change: Change, open: OpenSite, threadId: string | null, loggedAs?: ActivityKind): Outcome {
    const { state } = open;
    const { site } = change;
    const { neverSync, heads, size } = this.cache;
    if (!this.headOf(site)) {
      const untouched = { epoch: change.epoch, refused: [], tooLarge: [] };
      if (neverSync.excludesHost(site)) return { receipt: untouched };
      if (heads.size + this.newSites >= MAX_SITES) {
        return { receipt: { ...untouched, tooLarge: change.operations.map(({ key }) => key) } };
      }
    }
    const now = this.around.now();
    const operations = change.operations.filter(({ item }) => !item || !neverSync.excludes(item));
    const wasSignedIn = state.isSignedIn(now);
    const plan = merge(state, { ...change, operations }, now, MAX_PROFILE_SIZE - size - this.growth);
    const delta = plan.delta && { ...plan.delta, ...this.forgottenHosts(state, plan.delta, loggedAs === 'forgot') };
    const update = delta ? this.apply(site, state, delta, now) : undefined;
    const kind = loggedAs ?? activityOf(change, plan, wasSignedIn, state.isSignedIn(now));
    const isRoutine = kind === 'lost-conflict' && !change.action;
    if (kind && !(isRoutine && now - (open.conflictLoggedAt ?? 0) < CONFLICT_LOG_GAP_MS)) {
      this.activity.push({ at: now, kind, site, threadId });
      if (isRoutine) open.conflictLoggedAt = now;
    }
    return { receipt: plan.receipt, update };
  }

  /** Routes and sign-outs name hosts, of which nothing may stay once they are forgotten or excluded (X3). */
  private forgottenHosts(state: SiteState, delta: Delta, isForgotten: boolean): Pick<Delta, 'routes' | 'signOuts'> {
    const isExcluded = (host: string) => this.cache.neverSync.excludesHost(host);
    const { routes = state.routes, signOuts = state.signOuts } = delta;
    const kept = routes.filter(({ key }) => !isForgotten && !isExcluded(hostOfKey(key)));
    return {
      ...(kept.length < routes.length && { routes: kept }),
      ...(signOuts.some(([host]) => isExcluded(host)) && { signOuts: [[WHOLE_SITE, delta.epoch]] }),
    };
  }

  private apply(site: string, state: SiteState, delta: Delta, now: number): Update {
    const old = this.headOf(site);
    const { epoch, size, items, signedInUntil, signOuts, routes, leases } = state.apply(delta);
    const version = this.around.newId();
    const head: SiteHead = { site, version, epoch, size, count: items.size, signedInUntil, updatedAt: now };
    if (signOuts.length > 0) head.signOuts = signOuts;
    if (routes.length > 0) head.routes = routes;
    if (leases.length > 0) head.leases = leases;
    this.growth += size - (old?.size ?? 0);
    if (!old) this.newSites++;
    this.notable ||= !old?.count !== !head.count || (old?.signedInUntil ?? 0) > now !== head.signedInUntil > now;

    const written = this.sites.get(site)?.items ?? new Map<string, Held | null>();
    for (const key of delta.remove) written.set(key, null);
    for (const held of delta.put) written.set(keyOf(held.item), held);
    this.sites.set(site, { head, items: written });
    return { site, version, ...delta };
  }
}

function activityOf(change: Change, plan: Plan, wasSignedIn: boolean, isSignedIn: boolean): ActivityKind | undefined {
  if (change.uncoordinated) return 'uncoordinated-renewal';
  const refused = new Set(plan.receipt.refused);
  if (change.operations.some(({ key, role }) => refused.has(key) && role !== 'visitor')) return 'lost-conflict';
  // A site that drops a visitor's cookie signs out by the merge's rules, but not in a person's words.
  if (plan.signedOut) return change.action === 'logout' || (wasSignedIn && !isSignedIn) ? 'signed-out' : undefined;
  return plan.delta && isSignedIn && (change.action === 'login' || !wasSignedIn) ? 'signed-in' : undefined;
}
