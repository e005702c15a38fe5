import type { OwnerChange } from '../../shared/merge/owner-changes.ts';
import type { Receipt } from '../../shared/model/change.ts';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import type { SyncDependencies } from './interfaces.ts';
import { SyncRoom } from './room.ts';

/**
 * The rooms of the profiles in use on this node. An idle room closes, so call `of` each time instead of keeping one.
 */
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

  /** Runs an owner's action through the merge. Resolves when it is durable and has been sent to the orbs. */
  applyOwnerChange(profileId: string, site: string, make: OwnerChange, loggedAs?: ActivityKind): Promise<Receipt> {
    return new Promise((done, failed) =>
      this.of(profileId).submit({ pending: { site, make, loggedAs }, done, failed }),
    );
  }

  get profileIds(): string[] {
    return [...this.open.keys()];
  }

  /** Refreshes an open room that is behind commit `seq`. With no `seq`, as for a deleted profile, always refreshes. */
  async refreshIfBehind(profileId: string, seq: number | undefined): Promise<void> {
    const room = this.open.get(profileId);
    if (room && (seq === undefined || seq > room.cache.seq)) await room.refresh();
  }

  /** Unloads cached items, from the largest rooms first, until about `size` characters are left. */
  trim(size: number): void {
    const rooms = [...this.open.values()].map((room) => ({ room, size: room.cache.loadedSize }));
    let kept = 0;
    for (const entry of rooms.sort((a, b) => a.size - b.size)) {
      kept += entry.size;
      if (kept > size) void entry.room.unloadSites();
    }
  }
}
