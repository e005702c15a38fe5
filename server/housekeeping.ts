import { setImmediate } from 'node:timers/promises';
import type { Services } from './services.ts';

const HOUR_MS = 3_600_000;

/** Comes before the first orb is served (X3). */
export async function purgeExcluded({ store, sites, report }: Services): Promise<void> {
  for (const id of await store.records.profiles.notPurgedFor(sites.purgeMark)) await sites.purge(id).catch(report);
}

/** Finishes what a crash cut short, and removes what has expired. Safe on any number of nodes at once. */
export async function keepHouse(services: Services, stopping?: AbortSignal): Promise<void> {
  const { store, profiles, saves, threads, report } = services;
  const { records, keyring, presence } = store;
  // A young key may belong to a profile that another node is making right now.
  const cutOff = Date.now() - HOUR_MS;
  const keyed = await keyring.profileIds(cutOff);
  const wanted = await records.profiles.wantedIds(cutOff);
  await profiles.erase(keyed.filter((id) => !wanted.has(id)));
  await purgeExcluded(services);
  await records.tokens.deleteExpiredLinks(Date.now());
  await presence.forgetDeadNodes();
  await threads.expire(Date.now());
  for (const id of wanted) {
    // SQLite answers without ever yielding to the sockets.
    await setImmediate();
    if (!stopping?.aborted) await saves.collect(id).catch(report);
  }
}

export const HOUSEKEEPING_MS = HOUR_MS;
