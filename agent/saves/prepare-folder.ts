import { join } from 'node:path';
import { describeKey } from '../../shared/merge/units.ts';
import type { LocalBucket } from '../disk/buckets.ts';
import { removeBuckets } from '../disk/install-buckets.ts';
import { COLLECTIONS, type Collection } from './collections.ts';
import { type Engine, isAtLeast } from './job.ts';
import { save } from './save.ts';
import { compareSite } from './site-changes.ts';
import { isDamage, TornStore } from './stores.ts';
import type { Workplace } from './workplace.ts';

// Chrome empties what it cannot read, and that would then be saved as a deletion. So before it starts, the ledger
// stops vouching for whatever it could not read. The restore brings that back.

export async function prepareFolder(place: Workplace, engine: Engine): Promise<void> {
  const { ledger } = place;
  const last = ledger.summary.engine;
  if (last && !isAtLeast(engine, last)) await withholdSiteData(place);
  const sites = readableBuckets(place);
  for (const key of ledger.keysOf('data')) {
    const entry = ledger.entry(key);
    const locals = sites?.get(describeKey(key).site ?? '') ?? [];
    const comparison = entry.data && sites && (await compareSite(place, key, locals));
    if (entry.data && (!sites || comparison instanceof TornStore)) {
      entry.problem = { reason: 'restore_failed', detail: 'its files here are damaged or gone' };
    }
  }
  for (const collection of COLLECTIONS.filter((each) => isLost(place, each))) {
    for (const key of ledger.keysOf(collection.kind)) if (ledger.entry(key).print) ledger.entries.delete(key);
  }
  Object.assign(ledger.summary, { revision: null, savedFiles: {}, engine: last && engine });
  if (last) ledger.write();
}

/** The orb's Chrome was swapped for a lesser one (S8). Every site goes: a mere visit may have changed a store's format. */
async function withholdSiteData(place: Workplace): Promise<void> {
  const { ledger } = place;
  if (!place.setup.readOnly) await save(place, null);
  for (const key of ledger.keysOf('data')) ledger.entries.delete(key);
  ledger.write();
  removeBuckets(place.profile, [...(readableBuckets(place)?.values() ?? [])].flat());
}

/** Without its list, the data of Chrome's numbered folders belongs to nobody. */
function readableBuckets(place: Workplace): Map<string, LocalBucket[]> | undefined {
  try {
    return place.bucketsBySite();
  } catch (error) {
    if (!isDamage(error)) throw error;
    for (const name of ['WebStorage', 'File System']) place.remove(join(place.profile, name));
    return undefined;
  }
}

/** A file that is beyond repair is removed. After any other fault it stays, and its saves fail by name. */
function isLost(place: Workplace, collection: Collection): boolean {
  try {
    return !collection.read(place);
  } catch (error) {
    const isBeyondRepair =
      error instanceof SyntaxError || /^SQLITE_(?:CORRUPT|NOTADB)/.test(String((error as { code?: string }).code));
    if (isBeyondRepair) place.remove(join(place.profile, collection.file));
    return isBeyondRepair;
  }
}
