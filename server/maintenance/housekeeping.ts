import { setImmediate } from 'node:timers/promises';
import type { Services } from '../services.ts';

const HOUR_MS = 3_600_000;
export const HOUSEKEEPING_MS = HOUR_MS;

/** Finishes what a crash cut short, and removes what has expired. Safe on any number of nodes at once. */
export async function keepHouse({ store, profiles, sites, threads, report }: Services): Promise<void> {
  const { records, keyring, presence } = store;
  // A young key may belong to a profile that another node is making right now.
  const cutOff = Date.now() - HOUR_MS;
  const keyed = await keyring.profileIds(cutOff);
  const wanted = await records.profiles.wantedIds(cutOff);
  await profiles.erase(keyed.filter((id) => !wanted.has(id)));
  for (const id of await records.profiles.notPurgedFor(sites.purgeMark)) await sites.purge(id).catch(report);
  await records.tokens.deleteExpiredLinks(Date.now());
  await presence.forgetDeadNodes();
  await threads.expire(Date.now());
}

/** This looks at every profile, so it runs beside the server and gives way to it. */
export async function collectChunks({ store, saves, report }: Services, stopping: AbortSignal): Promise<void> {
  for (const id of await store.records.profiles.wantedIds(0)) {
    await setImmediate();
    if (stopping.aborted) return;
    await saves.collect(id).catch(report);
  }
}
