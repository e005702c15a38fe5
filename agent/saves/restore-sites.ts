import pMap from 'p-map';
import { describeKey, printOfContent, sizeOfContent } from '../../shared/merge/units.ts';
import type { SavedFile, SiteData, Unit } from '../../shared/protocol/saves.ts';
import { type LocalBucket, listBuckets } from '../disk/buckets.ts';
import { emptyBuckets, moveInto, registerBuckets, removeBuckets } from '../disk/install-buckets.ts';
import { download } from './download.ts';
import type { Engine } from './job.ts';
import { isSettled } from './ledger.ts';
import { ServerAway } from './save-api.ts';
import { causeOf, type Problem } from './summary.ts';
import type { Workplace } from './workplace.ts';

const SITES_AT_ONCE = 4;
const UNFINISHED: Problem = { reason: 'restore_failed', detail: 'the restore was interrupted' };

/** Why this Chrome must not be given the data, if it must not (S8). */
function objection(data: SiteData, engine: Engine): Problem | undefined {
  if (data.chrome > engine.chrome) return { reason: 'held_back', detail: `Chrome ${data.chrome}` };
  const stores = data.buckets.flatMap((bucket) => bucket.stores);
  const foreign = stores.find(({ format }) => !engine.formats.includes(format));
  return foreign && { reason: 'held_back', detail: `a Chrome with the ${foreign.format} back end for IndexedDB` };
}

/** How a site in a stopped Chrome's folder stands to the ledger. A site that cannot be looked at gives the reason. */
export type CompareSite = (place: Workplace, key: string, locals: LocalBucket[]) => Promise<'same' | 'changed' | Error>;

interface Arrival {
  key: string;
  version: string;
  data: SiteData | undefined;
  locals: LocalBucket[];
  paths: Map<SavedFile, string>;
  wasChangedHere: boolean;
}

/** Downloads and checks every site that differs, and only then replaces what Chrome has. Returns the files written. */
export async function restoreSites(
  place: Workplace,
  units: Unit[],
  engine: Engine,
  compareSite: CompareSite,
): Promise<string[]> {
  const { ledger, profile } = place;
  const due = units.filter(
    ({ key, version }) => ledger.entries.get(key)?.version !== version || isSettled(ledger.entries.get(key)),
  );
  const sites = due.length > 0 ? place.bucketsBySite() : undefined;
  const localsOf = (key: string) => sites?.get(describeKey(key).site ?? '') ?? [];

  const onBytes = place.meter(
    'restoring',
    due.reduce((sum, unit) => sum + sizeOfContent(unit.content), 0),
  );
  const fetchSite = async ({ key, version, content }: Unit): Promise<Arrival[]> => {
    const data = content?.kind === 'data' ? content : undefined;
    const folder = place.newFolder();
    let problem = data && objection(data, engine);
    try {
      const paths = data && !problem ? await download(place.api, data, folder, onBytes) : new Map();
      const wasChangedHere =
        !!sites &&
        !problem &&
        ledger.entries.get(key)?.problem?.reason !== 'evicted' &&
        (await compareSite(place, key, localsOf(key))) === 'changed';
      if (!problem) return [{ key, version, data, paths, locals: localsOf(key), wasChangedHere }];
    } catch (error) {
      if (error instanceof ServerAway) throw error;
      problem = { reason: 'restore_failed', detail: causeOf(error) };
    }
    place.remove(folder);
    ledger.entry(key).problem = problem;
    return [];
  };
  const arrivals = (await pMap(due, fetchSite, { concurrency: SITES_AT_ONCE })).flat();
  if (arrivals.length === 0) return [];

  // If we die from here on, these sites are restored again and meanwhile not saved.
  for (const { key } of arrivals) ledger.entries.set(key, { version: '', print: '', problem: UNFINISHED });
  ledger.write();
  removeBuckets(
    profile,
    arrivals.flatMap(({ locals }) => locals),
  );
  const wanted = arrivals
    .flatMap(({ data }) => data?.buckets ?? [])
    .map(({ stores, ...bucket }) => ({
      bucket,
      hasFileSystem: stores.some(({ format }) => format === 'files'),
    }));
  const registered = await registerBuckets(profile, wanted);
  return arrivals.flatMap((arrival) =>
    install(place, arrival, registered.splice(0, arrival.data?.buckets.length ?? 0)),
  );
}

function install(
  { ledger }: Workplace,
  { key, version, data, paths, wasChangedHere }: Arrival,
  locals: LocalBucket[],
): string[] {
  try {
    emptyBuckets(locals);
    const written = locals.flatMap((local, index) => {
      const files = data?.buckets[index]?.stores.flatMap((store) => store.files) ?? [];
      return files.map((file) => moveInto(local, file.path, paths.get(file) ?? ''));
    });
    // Chrome has yet to start, so even the freshest stamp will change with its first write.
    const stamps = Object.fromEntries([...listBuckets(locals)].map(([name, { stamp }]) => [name, stamp]));
    const problem: Problem | undefined = wasChangedHere ? { reason: 'replaced' } : undefined;
    ledger.entries.set(key, { version, print: printOfContent(data ?? null), data, stamps, problem });
    return written;
  } catch (error) {
    ledger.entry(key).problem = { reason: 'restore_failed', detail: causeOf(error) };
    return [];
  }
}
