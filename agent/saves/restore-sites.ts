import { join } from 'node:path';
import pMap from 'p-map';
import { describeKey, printOfContent, sizeOfContent } from '../../shared/merge/units.ts';
import type { SavedFile, SiteData, Unit } from '../../shared/protocol/saves.ts';
import { type LocalBucket, listBuckets } from '../disk/buckets.ts';
import { emptyBuckets, moveInto, registerBuckets, removeBuckets } from '../disk/install-buckets.ts';
import { isDamage, TornStore } from './capture.ts';
import { download } from './download.ts';
import { type Engine, isAtLeast } from './job.ts';
import { save } from './save.ts';
import { ServerAway } from './save-api.ts';
import { examine, isSettled } from './site-changes.ts';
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

/** When the orb's own Chrome was swapped for a lesser one, the site data is saved and then taken away from it. */
export async function withholdUnreadable(place: Workplace, engine: Engine): Promise<void> {
  const { ledger } = place;
  const last = ledger.summary.engine;
  if (!last || isAtLeast(engine, last)) return;
  if (!place.setup.readOnly) await save(place, null);
  // Every site goes, since a mere visit may have moved a store to a newer format. The restore brings back what it can.
  for (const key of ledger.keysOf('data')) ledger.entries.delete(key);
  removeBuckets(place.profile, [...(readableBuckets(place)?.values() ?? [])].flat());
  Object.assign(ledger.summary, { revision: null, engine });
  ledger.write();
}

/** Chrome would throw away a damaged list of buckets, and their data with it. Without the list, all is restored. */
function readableBuckets(place: Workplace) {
  try {
    return place.bucketsBySite();
  } catch (error) {
    if (!isDamage(error)) throw error;
    for (const name of ['WebStorage', 'File System']) place.remove(join(place.profile, name));
    return undefined;
  }
}

interface Arrival {
  key: string;
  version: string;
  data: SiteData | undefined;
  locals: LocalBucket[];
  paths: Map<SavedFile, string>;
  wasChangedHere: boolean;
}

/** Downloads and checks every site that differs, and only then replaces what Chrome has. Returns the files written. */
export async function restoreSites(place: Workplace, units: Unit[], engine: Engine): Promise<string[]> {
  const { ledger, profile } = place;
  const sites = units.length > 0 ? readableBuckets(place) : undefined;
  const localsOf = (key: string) => sites?.get(describeKey(key).site ?? '') ?? [];
  const compare = (key: string): 'same' | 'changed' | 'torn' => {
    if (localsOf(key).length === 0 && !ledger.entries.get(key)?.print) return 'same';
    const folder = place.newFolder();
    try {
      return examine(place, describeKey(key).site ?? '', localsOf(key), engine.chrome, folder) ? 'changed' : 'same';
    } catch (error) {
      return error instanceof TornStore ? 'torn' : 'changed';
    } finally {
      place.remove(folder);
    }
  };
  const due = units.filter(({ key, version }) => {
    const entry = ledger.entries.get(key);
    if (!sites || entry?.version !== version || isSettled(entry)) return true;
    // Chrome would empty a torn store, and that would be saved as a deletion.
    return entry.problem?.reason === 'save_failed' && compare(key) === 'torn';
  });

  const progress = {
    doing: 'restoring' as const,
    bytes: 0,
    total: due.reduce((sum, unit) => sum + sizeOfContent(unit.content), 0),
  };
  const fetchSite = async ({ key, version, content }: Unit): Promise<Arrival[]> => {
    const data = content?.kind === 'data' ? content : undefined;
    const folder = place.newFolder();
    let problem = data && objection(data, engine);
    try {
      const onBytes = (bytes: number) => place.onProgress(Object.assign(progress, { bytes: progress.bytes + bytes }));
      const paths = data && !problem ? await download(place.api, data, folder, onBytes) : new Map();
      const wasChangedHere = !!sites && !problem && compare(key) === 'changed';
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
