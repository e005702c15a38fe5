import type { OwnerChange } from '../../shared/merge/owner-changes.ts';
import type { Receipt } from '../../shared/model/change.ts';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import type { SyncDependencies } from './interfaces.ts';
import { SyncRoom } from './room.ts';

/** The profiles in use on this node. A room closes when it falls idle, so take it anew for each call. */
export class SyncRooms {
  private readonly open = new Map<string, SyncRoom>();

  constructor(readonly deps: SyncDependencies) {}

  of(profileId: string): SyncRoom {
    let room = this.open.get(profileId);
    if (!room) {
      room = new SyncRoom(profileId, this.deps, () => this.open.delete(profileId));
      this.open.set(profileId, room);
    }
    return room;
  }

  /** Runs one of the owner's actions through the merge. Resolves when it is on disk and has gone to the orbs. */
  applyOwnerChange(profileId: string, site: string, make: OwnerChange, loggedAs?: ActivityKind): Promise<Receipt> {
    return new Promise((done, failed) =>
      this.of(profileId).submit({ pending: { site, make, loggedAs }, done, failed }),
    );
  }

  get profileIds(): string[] {
    return [...this.open.keys()];
  }

  /** Says at which commit the store has a profile; undefined if it is gone. */
  async refreshIfBehind(profileId: string, seq: number | undefined): Promise<void> {
    const room = this.open.get(profileId);
    if (room && (seq === undefined || seq > room.cache.seq)) await room.refresh();
  }

  /** Lets go of cached items, the largest holders first, until about `size` characters are left. */
  trim(size: number): void {
    const rooms = [...this.open.values()].map((room) => ({ room, size: room.cache.loadedSize }));
    let kept = 0;
    for (const entry of rooms.sort((a, b) => a.size - b.size)) {
      kept += entry.size;
      if (kept > size) void entry.room.unloadSites();
    }
  }
}
