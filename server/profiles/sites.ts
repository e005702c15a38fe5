import { forgetSite, type OwnerChange, signOutSite } from '../../shared/merge/owner-changes.ts';
import type { Item } from '../../shared/model/item.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { siteAsTyped } from '../../shared/model/site.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { LogEntry, SiteSummary } from '../../shared/protocol/profiles.ts';
import { Damaged } from '../crypto/secret-key.ts';
import type { ProfileRecord } from '../store/profiles.ts';
import type { Store } from '../store/store.ts';
import type { SiteHead, StoredSite } from '../sync/ports.ts';
import type { Rooms } from '../sync/rooms.ts';
import { inParts } from '../sync/snapshots.ts';
import { endOfTurn } from '../turns.ts';
import type { ProfileHooks } from './hooks.ts';

const CACHED_PROFILES = 2000;

/** A plain write: leaving a host out of the profile is no sign-out. */
function removing(isUnwanted: (item: Item) => boolean): OwnerChange {
  return (state) => {
    const { epoch, before, operations } = forgetSite(state);
    const unwanted = new Set([...state.items].filter(([, { item }]) => isUnwanted(item)).map(([key]) => key));
    return { kind: 'write', epoch, before, operations: operations.filter(({ key }) => unwanted.has(key)) };
  };
}

/** What an owner sees of a profile's sites, and does to them. */
export class Sites {
  /** Stands for the operator's never-sync list. */
  readonly purgeMark: string;
  /** Open pages ask for these again and again, and only the sites that changed since are read. */
  private readonly signIns = new Map<string, { seq: number; until: Map<string, number> }>();

  constructor(
    private readonly store: Store,
    private readonly rooms: Rooms,
    private readonly saves: ProfileHooks,
  ) {
    this.purgeMark = store.keyring.service.lookup([...store.neverSync].sort().join());
    store.bus.on('erased', ({ profileId }) => this.signIns.delete(profileId));
  }

  async list(profileId: string): Promise<SiteSummary[]> {
    const now = Date.now();
    const shown = new Map<string, Pick<SiteHead, 'site' | 'signedInUntil' | 'count' | 'updatedAt'>>();
    for (const [site, updatedAt] of await this.saves.savedSites(profileId)) {
      shown.set(site, { site, signedInUntil: 0, count: 0, updatedAt });
    }
    for (const head of await this.heads(profileId)) if (head.count > 0) shown.set(head.site, head);
    return [...shown.values()]
      .sort((a, b) => (a.site < b.site ? -1 : 1))
      .map(({ site, signedInUntil, count, updatedAt }) => ({
        site,
        signedIn: signedInUntil > now,
        items: count,
        updatedAt: new Date(updatedAt).toISOString(),
      }));
  }

  async signedIn(profile: ProfileRecord): Promise<string[]> {
    let known = this.signIns.get(profile.id) ?? { seq: -1, until: new Map<string, number>() };
    const news = known.seq < profile.seq && (await this.store.sites.head(profile.id, known.seq));
    if (news) {
      known = { seq: news.seq, until: new Map(known.until) };
      for (const { site, signedInUntil } of news.sites)
        signedInUntil ? known.until.set(site, signedInUntil) : known.until.delete(site);
      if (this.signIns.size >= CACHED_PROFILES) this.signIns.clear();
      this.signIns.set(profile.id, known);
      await endOfTurn();
    }
    const now = Date.now();
    return [...known.until].flatMap(([site, until]) => (until > now ? site : [])).sort();
  }

  /** Every site with its items, a few megabytes at a time. */
  async *readAll(profileId: string): AsyncGenerator<StoredSite[]> {
    for (const sites of inParts(await this.heads(profileId))) {
      // SQLite never waits, so a large profile would keep every orb waiting.
      await endOfTurn();
      yield await this.store.sites.read(profileId, sites);
    }
  }

  async signOut(profileId: string, name: string): Promise<void> {
    const site = siteAsTyped(name);
    if (!(await this.heads(profileId)).some((known) => known.site === site)) {
      throw new ServiceError(
        'not_found',
        'The profile holds nothing of that site; see `amp-profile sites` for the names.',
      );
    }
    await this.rooms.act(profileId, site, signOutSite);
  }

  async forget(profileId: string, name: string): Promise<void> {
    const site = siteAsTyped(name);
    const forget = () => this.rooms.act(profileId, site, forgetSite, 'forgot');
    await forget().catch(async (error) => {
      if (!(error instanceof Damaged)) throw error;
      await this.store.sites.discard(profileId, site);
      await this.rooms.hint(profileId, undefined);
      await forget();
    });
    await this.saves.forgot(profileId, site);
  }

  /** Removes what is stored of hosts that are excluded now (X3). */
  async purge(profileId: string): Promise<void> {
    const head = await this.store.sites.head(profileId, Number.MAX_SAFE_INTEGER);
    if (!head) return;
    const neverSync = new NeverSync(head.neverSync);
    const isExcluded = (item: Item) => neverSync.excludes(item);
    for await (const sites of this.readAll(profileId)) {
      const affected = sites.filter(({ items }) => items.some(({ item }) => isExcluded(item)));
      await Promise.all(affected.map(({ head }) => this.rooms.act(profileId, head.site, removing(isExcluded))));
    }
    await this.saves.excluded(profileId, neverSync);
    await this.store.records.profiles.markPurged(profileId, this.purgeMark);
  }

  async log(ownerId: string, profileId: string): Promise<LogEntry[]> {
    const { activity, threads } = this.store.records;
    const titles = new Map<string | null, string | null>(
      (await threads.where({ ownerId })).map(({ id, title }) => [id, title]),
    );
    return (await activity.read(profileId)).map((entry) => ({
      ...entry,
      at: new Date(entry.at).toISOString(),
      threadTitle: titles.get(entry.threadId) ?? null,
    }));
  }

  private async heads(profileId: string): Promise<SiteHead[]> {
    return (await this.store.sites.head(profileId, -1))?.sites ?? [];
  }
}
