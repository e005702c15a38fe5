import { Evictions } from './eviction.ts';
import { Notices } from './notices.ts';
import { type ProfileContext, type SiteHeader, SiteReplica, type Surroundings } from './site-replica.ts';
import type { Slot } from './slots.ts';

/** A site as it is stored. When it is an alteration, a null slot is one to delete. */
export interface StoredSite {
  site: string;
  header: SiteHeader;
  slots: [key: string, slot: Slot | null][];
}

/** A profile's sites, and which of them have work waiting, so that no step has to visit them all. */
export class Sites {
  readonly all = new Map<string, SiteReplica>();
  readonly altered = new Set<SiteReplica>();
  readonly toWrite = new Set<SiteReplica>();
  readonly toSend = new Set<SiteReplica>();
  /** Sites whose requests may have to be held differently now. */
  readonly toReview = new Set<SiteReplica>();
  readonly notices = new Notices();
  private readonly context: ProfileContext;
  /** How far the server's clock was ahead when it last said. */
  private serverAheadMs = 0;

  constructor(around: Surroundings, stored: readonly StoredSite[]) {
    this.context = { around, notices: this.notices, evictions: new Evictions(this.all) };
    for (const { site, header, slots } of stored) {
      const replica = new SiteReplica(site, this.context, header);
      for (const [key, slot] of slots) if (slot) replica.slots.update(key, slot);
      replica.slots.dirty.clear();
      this.all.set(site, replica);
      this.toWrite.add(replica);
      this.toSend.add(replica);
    }
  }

  get(name: string): SiteReplica {
    const known = this.all.get(name);
    if (known) return known;
    const site = new SiteReplica(name, this.context);
    site.setClock(this.context.around.now() + this.serverAheadMs);
    this.all.set(name, site);
    return site;
  }

  /** For a site that is about to change. */
  touch(name: string): SiteReplica {
    const site = this.get(name);
    this.altered.add(site);
    this.toWrite.add(site);
    this.toSend.add(site);
    this.toReview.add(site);
    return site;
  }

  setClock(serverNow: number): void {
    this.serverAheadMs = serverNow - this.context.around.now();
    for (const site of this.all.values()) if (site.setClock(serverNow)) this.touch(site.site);
  }

  takeAlterations(): StoredSite[] {
    const alterations = [...this.altered].map(({ site, header, slots }): StoredSite => {
      const dirty = [...slots.dirty];
      slots.dirty.clear();
      return { site, header, slots: dirty.map((key) => [key, slots.all.get(key) ?? null]) };
    });
    this.altered.clear();
    return alterations;
  }
}
