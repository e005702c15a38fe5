import { profileDigest } from '../../shared/model/fingerprint.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { SiteState } from '../../shared/model/site-state.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { sizeOfNotes } from './head-lists.ts';
import { type KeptReceipt, NO_STATE, type SiteHead, type SiteStore } from './interfaces.ts';

export interface OpenSite {
  state: SiteState;
  /** By thread. */
  receipts: Map<string, KeptReceipt[]>;
  /** When the log last got a conflict here that cost no login. */
  conflictLoggedAt?: number;
}

export class ProfileGone extends ServiceError {
  constructor() {
    super('not_found', 'That profile has been deleted; choose another.');
  }
}

/** What this node knows of a profile as of commit `seq`: every site's head, and the items of sites in use. */
export class ProfileCache {
  seq = -1;
  size = 0;
  /** The size of all sites' notes. */
  notes = 0;
  /** How many sites have items. */
  filled = 0;
  neverSync = new NeverSync();
  readonly heads = new Map<string, SiteHead>();
  readonly open = new Map<string, OpenSite>();
  private knownDigest?: string;

  constructor(
    readonly profileId: string,
    private readonly store: SiteStore,
  ) {}

  get digest(): string {
    this.knownDigest ??= profileDigest([...this.heads.values()].map(({ site, version }) => [site, version]));
    return this.knownDigest;
  }

  get openSize(): number {
    return [...this.open.values()].reduce((sum, { state, receipts }) => sum + state.size + 1000 * receipts.size, 0);
  }

  /** Takes in what other nodes have committed. `announce` comes first, so that it is repeated if it fails. */
  async catchUp(announce: (changed: SiteHead[]) => Promise<void>): Promise<void> {
    const head = await this.store.head(this.profileId, this.seq);
    if (!head) throw new ProfileGone();
    if (head.seq === this.seq) return;
    const added = head.sites.filter(({ site }) => !this.heads.has(site)).length;
    const hasDropped = this.seq >= 0 && (await head.siteCount()) < this.heads.size + added;
    const dropped = hasDropped ? await this.droppedSites() : [];
    // A lease alters a site's head but not its version.
    const changed = head.sites.filter(({ site, version }) => version !== this.heads.get(site)?.version);
    await announce([...changed, ...dropped.map((site) => ({ site, ...NO_STATE }))]);
    this.neverSync = new NeverSync(head.neverSync);
    for (const { site } of head.sites) this.open.delete(site);
    for (const { receipts } of this.open.values()) receipts.clear();
    this.advance(head.seq, head.sites, dropped);
  }

  advance(seq: number, heads: SiteHead[], dropped: readonly string[] = []): void {
    this.seq = seq;
    for (const head of heads) this.setHead(head.site, head);
    for (const site of dropped) {
      this.setHead(site, undefined);
      this.open.delete(site);
    }
  }

  /** What `load` would give, if that needs no reading. */
  loaded(site: string, threadId: string | undefined): OpenSite | undefined {
    const open = this.open.get(site);
    return !threadId || open?.receipts.has(threadId) ? open : undefined;
  }

  /** It may read something newer than `seq`; a commit that rests on that fails and is merged again. */
  async load(site: string, threadId: string | undefined): Promise<OpenSite> {
    let open = this.open.get(site);
    if (!open) {
      const [stored] = this.heads.has(site) ? await this.store.read(this.profileId, [site]) : [];
      const { epoch = 0, signOuts, routes, leases = [] } = stored?.head ?? {};
      const state = new SiteState().apply({ epoch, signOuts, routes, put: stored?.items ?? [], remove: [] });
      state.leases = leases;
      open = { state, receipts: new Map() };
      this.open.set(site, open);
    }
    if (threadId && !open.receipts.has(threadId)) {
      open.receipts.set(threadId, await this.store.receipts(this.profileId, site, threadId));
    }
    return open;
  }

  private setHead(site: string, head: SiteHead | undefined): void {
    const old = this.heads.get(site);
    this.size += (head?.size ?? 0) - (old?.size ?? 0);
    this.notes += sizeOfNotes(head) - sizeOfNotes(old);
    this.filled += Math.sign(head?.count ?? 0) - Math.sign(old?.count ?? 0);
    head ? this.heads.set(site, head) : this.heads.delete(site);
    this.knownDigest = undefined;
  }

  private async droppedSites(): Promise<string[]> {
    const all = await this.store.head(this.profileId, -1);
    const left = new Set(all?.sites.map(({ site }) => site));
    return [...this.heads.keys()].filter((site) => !left.has(site));
  }
}
