import type { Services } from '../services.ts';
import { endOfTurn } from '../util/event-loop.ts';

export const SWEEP_MS = 5000;
/** Sites per commit. A commit of this size is too short to delay other requests noticeably. */
const BATCH = 50;

/** Removes expired cookies, and the sites that become empty (D7). Safe to run on several nodes at once. */
export async function sweep({ store, rooms, reportError }: Services, stopping: AbortSignal): Promise<void> {
  const now = Date.now();
  for (const profileId of await store.sites.profilesToSweep(now)) {
    const room = rooms.of(profileId);
    const sweepAll = async () => {
      for await (const sites of store.sites.sitesToSweep(profileId, now, BATCH)) {
        await Promise.all(
          sites.map((site) => room.sweep(site).catch(() => store.sites.postponeSweep(profileId, site))),
        );
        await endOfTurn();
        if (stopping.aborted) return;
      }
    };
    if (!stopping.aborted) await room.keepOpen(sweepAll).catch(reportError);
  }
}
