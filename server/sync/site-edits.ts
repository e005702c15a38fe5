import { ageOf } from '../../shared/merge/ageing.ts';
import { currentSignIns, signedInHostsOf } from '../../shared/merge/sign-in-states.ts';
import { keyOf } from '../../shared/model/item.ts';
import { MAX_EMPTY_SITES, MAX_PROFILE_SIZE, MAX_SITES } from '../../shared/model/limits.ts';
import type { Delta, SiteState, StoredItem } from '../../shared/model/site-state.ts';
import { listLimit, sizeOfList, sizeOfLists } from './head-lists.ts';
import { type Commit, NO_STATE, type SiteHead } from './interfaces.ts';
import type { ProfileCache } from './profile-cache.ts';

interface Edit {
  head: SiteHead;
  items: Map<string, StoredItem | null>;
  removeAll?: true;
}

const isDispensable = (head: SiteHead) => head.count > 0 && !!head.isDispensable;

/** Builds a site's head. If `signedInHosts` is longer than `limit`, it is omitted and all hosts count as signed in. */
export function headOf(site: string, state: SiteState, version: string, updatedAt: number, limit: number): SiteHead {
  const { epoch, size, items, signOuts, routes, leases } = state;
  const [signIns, signedInHosts] = [currentSignIns(state), signedInHostsOf(state)];
  const signedInUntil = signedInHosts.reduce((last, [, until]) => Math.max(last, until), 0);
  return {
    ...{ site, version, epoch, size, count: items.size, signedInUntil, updatedAt },
    ...ageOf(state),
    ...(signedInHosts.length > 0 && sizeOfList(signedInHosts) <= limit && { signedInHosts }),
    ...(signIns.length > 0 && { signIns }),
    ...(signOuts.length > 0 && { signOuts }),
    ...(routes.length > 0 && { routes }),
    ...(leases.length > 0 && { leases }),
  };
}

/** Collects one commit's edits to a profile's sites, and evicts sites when the profile is full. */
export class SiteEdits {
  /** Sites that lose all of their items without an update message. Subscribers get a snapshot instead. */
  readonly emptied: SiteHead[] = [];
  private readonly edits = new Map<string, Edit>();
  private readonly dropped = new Set<string>();
  private readonly totals: { size: number; listsSize: number; nonEmptySites: number; all: number };
  /** Eviction candidates, the oldest last. Each list is sorted once per commit. */
  private readonly candidates: Partial<Record<'empty' | 'expired' | 'dispensable', SiteHead[]>> = {};
  private dispensableSize?: number;

  /** `inUse` holds the sites that this commit changes, which are never evicted. */
  constructor(
    private readonly cache: ProfileCache,
    private readonly inUse: ReadonlySet<string>,
    private readonly newVersion: () => string,
  ) {
    this.totals = {
      size: cache.size,
      listsSize: cache.listsSize,
      nonEmptySites: cache.nonEmptySites,
      all: cache.heads.size,
    };
  }

  get freeSpace(): number {
    return MAX_PROFILE_SIZE - this.totals.size;
  }

  /** The free space if every evictable site were evicted. */
  get spaceAfterEviction(): number {
    this.dispensableSize ??= this.evictable(isDispensable).reduce((sum, { size }) => sum + size, 0);
    return this.freeSpace + this.dispensableSize;
  }

  /** How long each list in a site's head may be now. */
  get listLimit(): number {
    return listLimit(this.totals.listsSize);
  }

  headOf(site: string): SiteHead | undefined {
    return this.dropped.has(site) ? undefined : (this.edits.get(site)?.head ?? this.cache.heads.get(site));
  }

  write(head: SiteHead, { put, remove }: Pick<Delta, 'put' | 'remove'> = { put: [], remove: [] }): void {
    const { site } = head;
    this.count(this.headOf(site), head);
    const edit = this.edits.get(site) ?? {
      head,
      items: new Map(),
      ...(this.dropped.delete(site) && { removeAll: true }),
    };
    for (const key of remove) edit.items.set(key, null);
    for (const storedItem of put) edit.items.set(keyOf(storedItem.item), storedItem);
    this.edits.set(site, { ...edit, head });
    if (head.count === 0 && this.totals.all - this.totals.nonEmptySites > MAX_EMPTY_SITES) {
      const oldest = this.oldestEvictable('empty', ({ count }) => count === 0);
      if (oldest) this.drop(oldest.site);
    }
  }

  drop(site: string): void {
    this.count(this.headOf(site), undefined);
    this.edits.delete(site);
    this.dropped.add(site);
    this.emptied.push({ site, ...NO_STATE });
  }

  /**
   * Makes a place for a new site in a full profile, by evicting the oldest site that has expired or has only plain
   * cookies (D7). Returns false if there is no such site.
   */
  evictForNewSite(now: number): boolean {
    if (this.totals.nonEmptySites < MAX_SITES) return true;
    const oldestEvictable =
      this.oldestEvictable('expired', ({ lastExpiry = now }) => lastExpiry < now) ??
      this.oldestEvictable('dispensable', isDispensable);
    if (oldestEvictable) this.empty(oldestEvictable);
    return !!oldestEvictable;
  }

  /** Evicts the oldest sites with only plain cookies until `needed` is free. It is at most `spaceAfterEviction`. */
  evictForSpace(needed: number): void {
    while (this.freeSpace < needed) {
      const oldestEvictable = this.oldestEvictable('dispensable', isDispensable);
      if (!oldestEvictable) return;
      this.empty(oldestEvictable);
    }
  }

  finish(): Pick<Commit, 'sites' | 'dropped'> {
    const sites = [...this.edits.values()].map(({ head, items, removeAll }) => {
      const written: Commit['sites'][number] = { head, put: [], remove: [], removeAll };
      for (const [key, storedItem] of items) storedItem ? written.put.push(storedItem) : written.remove.push(key);
      return written;
    });
    return { sites, dropped: [...this.dropped] };
  }

  /** Evicts a site's items. The record of its sign-outs stays (M7). */
  private empty(old: SiteHead): void {
    const { site, epoch, signOuts, updatedAt } = old;
    if (this.dispensableSize && isDispensable(old)) this.dispensableSize -= old.size;
    if (epoch === 0) {
      this.drop(site);
      return;
    }
    const head = { ...NO_STATE, site, version: this.newVersion(), epoch, signOuts, updatedAt };
    this.write(head);
    this.edits.set(site, { head, items: new Map(), removeAll: true });
    this.emptied.push(head);
  }

  private oldestEvictable(
    kind: keyof typeof this.candidates,
    qualifies: (head: SiteHead) => boolean,
  ): SiteHead | undefined {
    this.candidates[kind] ??= this.evictable(qualifies)
      .sort((a, b) => a.updatedAt - b.updatedAt)
      .reverse();
    const heads = this.candidates[kind];
    for (let head = heads.pop(); head; head = heads.pop()) if (this.isEvictable(head)) return head;
    return undefined;
  }

  private evictable(qualifies: (head: SiteHead) => boolean): SiteHead[] {
    return [...this.cache.heads.values()].filter((head) => qualifies(head) && this.isEvictable(head));
  }

  private isEvictable(head: SiteHead): boolean {
    return !this.inUse.has(head.site) && this.headOf(head.site) === head;
  }

  private count(old: SiteHead | undefined, next: SiteHead | undefined): void {
    this.totals.size += (next?.size ?? 0) - (old?.size ?? 0);
    this.totals.listsSize += sizeOfLists(next) - sizeOfLists(old);
    this.totals.nonEmptySites += Math.sign(next?.count ?? 0) - Math.sign(old?.count ?? 0);
    this.totals.all += Number(!!next) - Number(!!old);
  }
}
