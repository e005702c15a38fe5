import { Evictions } from './eviction.ts';
import type { KeyState } from './key-states.ts';
import { Notices } from './notices.ts';
import { type ProfileContext, type ReplicaDependencies, type SiteHeader, SiteReplica } from './site-replica.ts';

/** A site as it is stored. In an update, a null key state is one to delete. */
export interface StoredSite {
  site: string;
  header: SiteHeader;
  keyStates: [key: string, keyState: KeyState | null][];
}

/** A profile's sites, and which of them have work waiting, so that no step has to visit them all. */
export class Sites {
  readonly all = new Map<string, SiteReplica>();
  readonly unstored = new Set<SiteReplica>();
  readonly toWrite = new Set<SiteReplica>();
  readonly toSend = new Set<SiteReplica>();
  /** Sites whose requests may have to be held differently now. */
  readonly toReview = new Set<SiteReplica>();
  readonly notices = new Notices();
  private readonly context: ProfileContext;
  /** How far the server's clock was ahead at the last connection. */
  private serverAheadMs = 0;

  constructor(deps: ReplicaDependencies, stored: readonly StoredSite[]) {
    this.context = { deps, notices: this.notices, evictions: new Evictions(this.all) };
    for (const { site, header, keyStates } of stored) {
      const replica = new SiteReplica(site, this.context, header);
      for (const [key, keyState] of keyStates) if (keyState) replica.keyStates.update(key, keyState);
      replica.keyStates.dirty.clear();
      this.all.set(site, replica);
      this.toWrite.add(replica);
      this.toSend.add(replica);
    }
  }

  get(name: string): SiteReplica {
    const known = this.all.get(name);
    if (known) return known;
    const site = new SiteReplica(name, this.context);
    site.setClock(this.context.deps.now() + this.serverAheadMs);
    this.all.set(name, site);
    return site;
  }

  /** For a site that is about to change. */
  touch(name: string): SiteReplica {
    const site = this.get(name);
    this.unstored.add(site);
    this.toWrite.add(site);
    this.toSend.add(site);
    this.toReview.add(site);
    return site;
  }

  setClock(serverNow: number): void {
    this.serverAheadMs = serverNow - this.context.deps.now();
    for (const site of this.all.values()) if (site.setClock(serverNow)) this.touch(site.site);
  }

  takeUnstoredSites(): StoredSite[] {
    const changedSites = [...this.unstored].map(({ site, header, keyStates }): StoredSite => {
      const dirty = [...keyStates.dirty];
      keyStates.dirty.clear();
      return { site, header, keyStates: dirty.map((key) => [key, keyStates.all.get(key) ?? null]) };
    });
    this.unstored.clear();
    return changedSites;
  }
}
