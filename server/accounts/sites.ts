import { forgetAllOf, type OwnerChange, removeItems, signOutOf } from '../../shared/merge/owner-changes.ts';
import type { Item } from '../../shared/model/item.ts';
import { PART_SIZE } from '../../shared/model/limits.ts';
import { NamedHost } from '../../shared/model/named-host.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { hostsOfRoute } from '../../shared/model/renewal-routes.ts';
import { countsAsSignedIn, type SignInState, stateOf } from '../../shared/model/sign-in-state.ts';
import { siteOfHost } from '../../shared/model/site.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { ActivityKind, LogEntry, Profile, SiteSummary } from '../../shared/protocol/profiles.ts';
import { DamagedDataError } from '../crypto/secret-key.ts';
import type { Saves } from '../saves/saves.ts';
import type { Store } from '../store/store.ts';
import type { ProfileRecord } from '../store/tables/profiles.ts';
import { NO_STATE, type SiteHead, type StoredSite } from '../sync/interfaces.ts';
import type { SyncRooms } from '../sync/rooms.ts';
import { batchSitesBySize } from '../sync/snapshots.ts';
import { endOfTurn } from '../util/event-loop.ts';
import { slices } from '../util/slices.ts';
import { type SignInsOfHead, signedInHostsIn, summaryOf } from './site-summaries.ts';

const CACHED_PROFILES = 2000;

interface SignIns {
  seq: number;
  bySite: Map<string, SignInsOfHead>;
}

/** The owner's operations on a profile's sites: list, sign out, forget and purge. */
export class Sites {
  /** A hash of the operator's never-sync list. Each profile stores the hash for which it was last purged. */
  readonly neverSyncHash: string;
  /** A cache by profile. The web app asks for sign-ins often, so only the sites that have changed are read again. */
  private readonly signIns = new Map<string, SignIns>();

  constructor(
    private readonly store: Store,
    private readonly rooms: SyncRooms,
    private readonly saves: Saves,
  ) {
    this.neverSyncHash = store.keyring.service.lookupHash([...store.neverSync].sort().join());
    store.bus.on('erased', ({ profileId }) => this.signIns.delete(profileId));
  }

  async list(profileId: string): Promise<SiteSummary[]> {
    const now = Date.now();
    const saved = await this.saves.savedSites(profileId);
    const shown = new Map<string, SiteHead>();
    for (const [site, { savedAt }] of saved) shown.set(site, { ...NO_STATE, site, updatedAt: savedAt });
    for (const head of await this.heads(profileId)) {
      const hasItems = head.count > 0 && (head.lastExpiry ?? now) >= now;
      const hasState = head.signIns?.some((record) => stateOf(record, now) !== 'signed_out');
      if (hasItems || hasState) shown.set(head.site, head);
    }
    const summaries: SiteSummary[] = [];
    for (const heads of slices([...shown.values()].sort((a, b) => (a.site < b.site ? -1 : 1)))) {
      if (summaries.length > 0) await endOfTurn();
      summaries.push(...heads.map((head) => summaryOf(head, saved.get(head.site), now)));
    }
    return summaries;
  }

  async signedIn(
    profile: ProfileRecord,
  ): Promise<Pick<Profile, 'signedInSites' | `${'signedIn' | 'signedOut' | 'expired'}Hosts`>> {
    let known: SignIns = this.signIns.get(profile.id) ?? { seq: -1, bySite: new Map() };
    const news = known.seq < profile.seq && (await this.store.sites.head(profile.id, known.seq));
    if (news) {
      known = { seq: news.seq, bySite: new Map(known.bySite) };
      for (const { site, signedInUntil, signedInHosts, signIns } of news.sites)
        signedInUntil || signIns
          ? known.bySite.set(site, { site, signedInUntil, signedInHosts, signIns })
          : known.bySite.delete(site);
      if (this.signIns.size >= CACHED_PROFILES) this.signIns.clear();
      this.signIns.set(profile.id, known);
      await endOfTurn();
    }
    const now = Date.now();
    const live = [...known.bySite.values()].map((head) => ({ ...head, hosts: signedInHostsIn(head, now) }));
    const signedIn = live.filter(({ hosts }) => hosts.length > 0);
    const hostsWhere = (sites: typeof live, holds: (state: SignInState) => boolean) =>
      sites
        .flatMap(({ signIns = [] }) => signIns.flatMap((record) => (holds(stateOf(record, now)) ? record.host : [])))
        .sort();
    return {
      signedInSites: signedIn.map(({ site }) => site).sort(),
      signedInHosts: signedIn.flatMap(({ site, hosts }) => hosts.filter((host) => siteOfHost(host) === site)).sort(),
      signedOutHosts: hostsWhere(signedIn, (state) => !countsAsSignedIn(state)),
      expiredHosts: hostsWhere(live, (state) => state === 'expired'),
    };
  }

  /** Yields every site with its items, a few megabytes at a time. */
  async *readAll(profileId: string): AsyncGenerator<StoredSite[]> {
    for (const sites of batchSitesBySize(await this.heads(profileId))) {
      // SQLite is synchronous, so without this a large profile would block the event loop.
      await endOfTurn();
      yield await this.store.sites.read(profileId, sites);
    }
  }

  /** This and `forget` return the parent domains whose shared cookies were removed too (H5). */
  async signOut(profileId: string, name: string): Promise<string[]> {
    const named = new NamedHost(name);
    const [stored] = await this.store.sites.read(profileId, [named.site]);
    if (!stored || !(named.isWholeSite || stored.items.some(({ item }) => named.includes(item)))) {
      throw new ServiceError(
        'not_found',
        'The profile holds nothing of that host; see `amp-profile sites` for the names.',
      );
    }
    return this.changeHost(profileId, named, signOutOf(named.scope));
  }

  async forget(profileId: string, name: string): Promise<string[]> {
    const named = new NamedHost(name);
    const forget = () => this.changeHost(profileId, named, forgetAllOf(named.scope), 'forgot');
    const discardUnread = async () => {
      await this.store.sites.discard(profileId, named.site);
      await this.rooms.refreshIfBehind(profileId, undefined);
      return forget();
    };
    const size = named.isWholeSite
      ? ((await this.heads(profileId)).find(({ site }) => site === named.site)?.size ?? 0)
      : 0;
    const shared = await (size > PART_SIZE
      ? discardUnread()
      : forget().catch((error) =>
          error instanceof DamagedDataError && named.isWholeSite ? discardUnread() : Promise.reject(error),
        ));
    await this.saves.forgetHost(profileId, named);
    await this.deleteRequests(profileId, (host) => named.includesUrl(`https://${host}`));
    return shared;
  }

  /** Removes the stored data of hosts that are now on a never-sync list (X3). */
  async purge(profileId: string): Promise<void> {
    const head = await this.store.sites.head(profileId, Number.MAX_SAFE_INTEGER);
    if (!head) return;
    const neverSync = new NeverSync(head.neverSync);
    const isExcluded = (item: Item) => neverSync.excludes(item);
    // Routes, sign-outs and states name hosts too. Any change to a site removes the excluded hosts from them.
    const namesExcluded = ({ site, routes = [], signOuts = [], signIns = [] }: SiteHead) =>
      [
        ...routes.flatMap((route) => [site, ...hostsOfRoute(route)]),
        ...signOuts.map(([host]) => host),
        ...signIns.map(({ host }) => host),
      ].some((host) => neverSync.excludesHost(host));
    for await (const sites of this.readAll(profileId)) {
      const affected = sites.filter(
        ({ head, items }) => namesExcluded(head) || items.some(({ item }) => isExcluded(item)),
      );
      await Promise.all(
        affected.map(({ head }) => this.rooms.applyOwnerChange(profileId, head.site, removeItems(isExcluded))),
      );
    }
    await this.saves.purgeExcluded(profileId, neverSync);
    await this.deleteRequests(profileId, (host) => neverSync.excludesHost(host));
    await this.store.tables.profiles.markPurged(profileId, this.neverSyncHash);
  }

  async log(ownerId: string, profileId: string): Promise<LogEntry[]> {
    const { activity, threads } = this.store.tables;
    const titles = new Map<string | null, string | null>(
      (await threads.where({ ownerId })).map(({ id, title }) => [id, title]),
    );
    return (await activity.read(profileId)).map((entry) => ({
      ...entry,
      at: new Date(entry.at).toISOString(),
      threadTitle: titles.get(entry.threadId) ?? null,
    }));
  }

  private async changeHost(
    profileId: string,
    named: NamedHost,
    make: OwnerChange,
    loggedAs?: ActivityKind,
  ): Promise<string[]> {
    let shared: string[] = [];
    const recordingDomains: OwnerChange = (state) => {
      const change = make(state);
      shared = named.sharedDomainsIn(change.operations.map(({ key }) => key));
      return change;
    };
    await this.rooms.applyOwnerChange(profileId, named.site, recordingDomains, loggedAs);
    return shared;
  }

  /** Requests to sign in name their host too. The user's lock tells the waiting orbs and the web app. */
  private async deleteRequests(profileId: string, isRemoved: (host: string) => boolean): Promise<void> {
    const affected = (await this.store.tables.requests.where({ profileId })).find(({ host }) => isRemoved(host));
    if (affected)
      await this.store.withUserLock(affected.ownerId, ({ requests }) => requests.deleteOfHosts(profileId, isRemoved));
  }

  private async heads(profileId: string): Promise<SiteHead[]> {
    return (await this.store.sites.head(profileId, -1))?.sites ?? [];
  }
}
