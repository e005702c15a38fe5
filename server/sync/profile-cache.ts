import { profileDigest } from '../../shared/model/fingerprint.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { SiteState } from '../../shared/model/site-state.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { sizeOfLists } from './head-lists.ts';
import { NO_STATE, type SiteHead, type SiteStore, type StoredReceipt } from './interfaces.ts';

export interface LoadedSite {
  state: SiteState;
  /** The stored receipts, by thread ID. */
  receipts: Map<string, StoredReceipt[]>;
  /** When a routine conflict on this site was last written to the activity log. */
  conflictLoggedAt?: number;
}

export class ProfileDeletedError extends ServiceError {
  constructor() {
    super('not_found', 'That profile has been deleted; choose another.');
  }
}

/** What this node knows of a profile as of commit `seq`: every site's head, and the items of sites in use. */
export class ProfileCache {
  seq = -1;
  size = 0;
  /** The total size of the lists in all heads; see head-lists.ts. */
  listsSize = 0;
  /** How many sites have items. */
  nonEmptySites = 0;
  neverSync = new NeverSync();
  readonly heads = new Map<string, SiteHead>();
  readonly loaded = new Map<string, LoadedSite>();
  private knownDigest?: string;

  constructor(
    readonly profileId: string,
    private readonly store: SiteStore,
  ) {}

  get digest(): string {
    this.knownDigest ??= profileDigest([...this.heads.values()].map(({ site, version }) => [site, version]));
    return this.knownDigest;
  }

  get loadedSize(): number {
    return [...this.loaded.values()].reduce((sum, { state, receipts }) => sum + state.size + 1000 * receipts.size, 0);
  }

  /** Loads what other nodes have committed. `announce` runs before the cache advances, so a failed one is retried. */
  async catchUp(announce: (changed: SiteHead[]) => Promise<void>): Promise<void> {
    const head = await this.store.head(this.profileId, this.seq);
    if (!head) throw new ProfileDeletedError();
    if (head.seq === this.seq) return;
    const added = head.sites.filter(({ site }) => !this.heads.has(site)).length;
    const hasDropped = this.seq >= 0 && (await head.siteCount()) < this.heads.size + added;
    const dropped = hasDropped ? await this.droppedSites() : [];
    // A lease alters a site's head but not its version.
    const changed = head.sites.filter(({ site, version }) => version !== this.heads.get(site)?.version);
    await announce([...changed, ...dropped.map((site) => ({ site, ...NO_STATE }))]);
    this.neverSync = new NeverSync(head.neverSync);
    for (const { site } of head.sites) this.loaded.delete(site);
    for (const { receipts } of this.loaded.values()) receipts.clear();
    this.advance(head.seq, head.sites, dropped);
  }

  advance(seq: number, heads: SiteHead[], dropped: readonly string[] = []): void {
    this.seq = seq;
    for (const head of heads) this.setHead(head.site, head);
    for (const site of dropped) {
      this.setHead(site, undefined);
      this.loaded.delete(site);
    }
  }

  /** Returns what `load` would, if that is already in the cache. */
  getIfLoaded(site: string, threadId: string | undefined): LoadedSite | undefined {
    const loaded = this.loaded.get(site);
    return !threadId || loaded?.receipts.has(threadId) ? loaded : undefined;
  }

  /** This may read data newer than `seq`. A commit that is based on it then fails, and is merged again. */
  async load(site: string, threadId: string | undefined): Promise<LoadedSite> {
    let loaded = this.loaded.get(site);
    if (!loaded) {
      const [stored] = this.heads.has(site) ? await this.store.read(this.profileId, [site]) : [];
      const { epoch = 0, signOuts, routes, leases = [], signIns = [] } = stored?.head ?? {};
      const state = new SiteState().apply({ epoch, signOuts, routes, put: stored?.items ?? [], remove: [] });
      Object.assign(state, { leases, signIns });
      loaded = { state, receipts: new Map() };
      this.loaded.set(site, loaded);
    }
    if (threadId && !loaded.receipts.has(threadId)) {
      loaded.receipts.set(threadId, await this.store.receipts(this.profileId, site, threadId));
    }
    return loaded;
  }

  private setHead(site: string, head: SiteHead | undefined): void {
    const old = this.heads.get(site);
    this.size += (head?.size ?? 0) - (old?.size ?? 0);
    this.listsSize += sizeOfLists(head) - sizeOfLists(old);
    this.nonEmptySites += Math.sign(head?.count ?? 0) - Math.sign(old?.count ?? 0);
    head ? this.heads.set(site, head) : this.heads.delete(site);
    this.knownDigest = undefined;
  }

  private async droppedSites(): Promise<string[]> {
    const all = await this.store.head(this.profileId, -1);
    const left = new Set(all?.sites.map(({ site }) => site));
    return [...this.heads.keys()].filter((site) => !left.has(site));
  }
}
