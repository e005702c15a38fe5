import type { NamedHost } from '../../shared/model/named-host.ts';
import type { NeverSync } from '../../shared/model/never-sync.ts';

/** How a profile's saves follow it. Each is called outside any transaction, and is awaited. */
export interface ProfileHooks {
  /** The sites of which something is saved, each with the time of the last change. */
  savedSites(profileId: string): Promise<ReadonlyMap<string, number>>;
  /** The owner forgot a host and those below it (H1, H5). */
  forgot(profileId: string, named: NamedHost): Promise<void>;
  /** More hosts may be excluded than when the data was stored (X3). Repeated after a crash. */
  excluded(profileId: string, neverSync: NeverSync): Promise<void>;
  /** The copy has its row and key, and nobody sees it yet (H3). */
  forked(sourceId: string, copyId: string): Promise<void>;
  /** The rows that refer to the profile are gone, and its key goes next (X4). Repeated after a crash. */
  erased(profileId: string): Promise<void>;
}
