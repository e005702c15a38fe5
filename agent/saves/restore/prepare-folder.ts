import { join } from 'node:path';
import { ZodError } from 'zod';
import { describeKey } from '../../../shared/merge/units.ts';
import { removeBuckets } from '../../chrome-files/buckets/install.ts';
import type { LocalBucket } from '../../chrome-files/buckets/read.ts';
import { Failure } from '../../util/failure.ts';
import { doubtedKeys } from '../doubt.ts';
import { COLLECTIONS, type Collection } from '../save/collections.ts';
import type { Workplace } from '../save/context.ts';
import { SITE_LIST_KEY, save } from '../save/save.ts';
import { compareSite } from '../save/site-changes.ts';
import { isDamage, TORN, TornStore } from '../save/stores.ts';
import type { Entry } from '../state/ledger.ts';
import { DAMAGED, isUnsaved } from '../state/status.ts';
import { type Engine, isAtLeast } from '../worker/messages.ts';

// Chrome empties what it cannot read, and that would then be saved as a deletion. So before it starts, the ledger
// stops vouching for whatever it could not read. The restore brings that back.

const mayBeSaved = ({ print, unanswered }: Entry) => !!(print || unanswered);

export async function prepareFolder(place: Workplace, engine: Engine): Promise<void> {
  const { ledger } = place;
  const last = ledger.summary.engine;
  await distrustDamagedSites(place);
  for (const collection of COLLECTIONS.filter((each) => isLost(place, each))) {
    for (const key of ledger.keysOf(collection.kind)) if (mayBeSaved(ledger.entry(key))) ledger.entries.delete(key);
  }
  if (last && !isAtLeast(engine, last)) await withholdSiteData(place);
  Object.assign(ledger.summary, { savedFiles: {}, engine: last && engine });
  if (last) ledger.write();
}

/** Such a site is not saved until it has been restored. */
export async function distrustDamagedSites(place: Workplace): Promise<void> {
  const { ledger } = place;
  const [sites, doubted] = [readableBuckets(place), doubtedKeys(place.setup)];
  for (const key of ledger.keysOf('data')) {
    const entry = ledger.entry(key);
    if (!mayBeSaved(entry)) continue;
    const comparison = sites && (await compareSite(place, key, sites.get(describeKey(key).site ?? '') ?? []));
    if (!sites || comparison instanceof TornStore || (comparison !== 'same' && doubted.has(key)))
      entry.problem = DAMAGED;
  }
}

/** The orb's Chrome was swapped for a lesser one (S8). Every site goes: a mere visit may have changed a store's format. */
async function withholdSiteData(place: Workplace): Promise<void> {
  const { ledger } = place;
  if (!place.setup.readOnly) {
    await save(place);
    const problems = [...ledger.keysOf('data'), SITE_LIST_KEY].flatMap((key) => ledger.entries.get(key)?.problem ?? []);
    if (problems.some((problem) => isUnsaved(problem) && problem.detail !== TORN)) {
      throw new Failure(
        'This Chrome is older than the last one, and would destroy site data that could not be saved; use that Chrome again, or give the data up with "amp-profile none --discard".',
      );
    }
  }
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
    // One of an unknown shape may be a newer Chrome's, or one that Chrome will empty.
    return isBeyondRepair || error instanceof ZodError;
  }
}
