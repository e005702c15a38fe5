import { setImmediate } from 'node:timers/promises';
import type { Services } from '../services.ts';

const HOUR_MS = 3_600_000;
export const HOUSEKEEPING_MS = HOUR_MS;

/** Finishes work that a crash interrupted, and removes expired rows. Safe to run on several nodes at once. */
export async function runHousekeeping({ store, profiles, sites, threads, reportError }: Services): Promise<void> {
  const { tables, keyring, presence } = store;
  // A recent key may belong to a profile that another node is still creating.
  const cutOff = Date.now() - HOUR_MS;
  const keyed = await keyring.profileIds(cutOff);
  const wanted = await tables.profiles.idsInUse(cutOff);
  await profiles.erase(keyed.filter((id) => !wanted.has(id)));
  for (const id of await tables.profiles.notPurgedFor(sites.neverSyncHash)) await sites.purge(id).catch(reportError);
  await tables.tokens.deleteExpiredLinks(Date.now());
  await tables.requests.deleteLapsed();
  await presence.forgetDeadNodes();
  await threads.expire(Date.now());
}

/** Deletes unused chunks. It visits every profile, so it yields to the event loop between them. */
export async function collectChunks({ store, saves, reportError }: Services, stopping: AbortSignal): Promise<void> {
  for (const id of await store.tables.profiles.idsInUse(0)) {
    await setImmediate();
    if (stopping.aborted) return;
    await saves.collectGarbage(id).catch(reportError);
  }
}
