import { describeKey, printOfContent } from '../../../shared/merge/units.ts';
import type { SavedFile, SiteData, Unit } from '../../../shared/protocol/saves.ts';
import { emptyBuckets, moveInto, registerBuckets, removeBuckets } from '../../chrome-files/buckets/install.ts';
import { type LocalBucket, listBuckets } from '../../chrome-files/buckets/read.ts';
import { markUnflushed } from '../doubt.ts';
import { fetchSites } from '../fetch-sites.ts';
import type { Workplace } from '../save/context.ts';
import { isSettled } from '../state/ledger.ts';
import { causeOf, DAMAGED, type Problem } from '../state/status.ts';
import type { Engine } from '../worker/messages.ts';

const UNFINISHED: Problem = { reason: 'restore_failed', detail: 'the restore was interrupted' };

const replacedAfter = (earlier: Problem | undefined): Problem =>
  earlier?.detail === DAMAGED.detail ? { reason: 'replaced', detail: 'damaged' } : { reason: 'replaced' };

/** How a site in a stopped Chrome's folder stands to the ledger. A site that cannot be looked at gives the reason. */
export type CompareSite = (place: Workplace, key: string, locals: LocalBucket[]) => Promise<'same' | 'changed' | Error>;

interface Arrival {
  key: string;
  version: string;
  data: SiteData | undefined;
  locals: LocalBucket[];
  paths: Map<SavedFile, string> | undefined;
  /** What to say of the orb's own version, if it had one. */
  problem: Problem | undefined;
}

/** Downloads and checks every site that differs, and only then replaces what Chrome has. */
export async function restoreSites(
  place: Workplace,
  units: Unit[],
  engine: Engine,
  compareSite: CompareSite,
): Promise<void> {
  const { ledger, profile } = place;
  const due = units.filter(
    ({ key, version }) => ledger.entries.get(key)?.version !== version || isSettled(ledger.entries.get(key)),
  );
  const sites = due.length > 0 ? place.bucketsBySite() : undefined;
  const localsOf = (key: string) => sites?.get(describeKey(key).site ?? '') ?? [];

  const arrivals: Arrival[] = [];
  for (const { key, version, data, assembly } of await fetchSites(place, due, engine, localsOf)) {
    const earlier = ledger.entries.get(key)?.problem;
    const mayBeChanged = !!sites && earlier?.reason !== 'evicted';
    const wasChangedHere = mayBeChanged && (await compareSite(place, key, localsOf(key))) === 'changed';
    const problem = wasChangedHere ? replacedAfter(earlier) : undefined;
    arrivals.push({ key, version, data, paths: assembly?.paths, locals: localsOf(key), problem });
  }
  if (arrivals.length === 0) return;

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
  for (const arrival of arrivals) install(place, arrival, registered.splice(0, arrival.data?.buckets.length ?? 0));
  markUnflushed(
    place.setup,
    arrivals.map(({ key }) => key),
  );
}

function install({ ledger }: Workplace, { key, version, data, paths, problem }: Arrival, locals: LocalBucket[]): void {
  try {
    emptyBuckets(locals);
    locals.forEach((local, index) => {
      const files = data?.buckets[index]?.stores.flatMap((store) => store.files) ?? [];
      moveInto(
        local,
        files.map((file) => ({ path: file.path, from: paths?.get(file) ?? '' })),
      );
    });
    // Chrome has yet to start, so even the freshest stamp will change with its first write.
    const stamps = Object.fromEntries([...listBuckets(locals)].map(([name, { stamp }]) => [name, stamp]));
    ledger.entries.set(key, { version, print: printOfContent(data ?? null), data, stamps, problem });
  } catch (error) {
    ledger.entry(key).problem = { reason: 'restore_failed', detail: causeOf(error) };
  }
}
