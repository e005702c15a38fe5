import { isSameBucket, sizeOfContent } from '../../shared/merge/units.ts';
import type { SavedFile, SiteData, Unit } from '../../shared/protocol/saves.ts';
import { type LocalBucket, listBuckets } from '../chrome-files/buckets/read.ts';
import { FileImage } from '../chrome-files/sqlite/file-image.ts';
import type { Workplace } from './save/context.ts';
import { causeOf, type Problem } from './state/status.ts';
import { Assembly } from './transfer/assembly.ts';
import { download } from './transfer/download.ts';
import { ServerAway } from './transfer/save-api.ts';
import type { Engine } from './worker/messages.ts';

/** Why this Chrome must not be given the data, if it must not (S8). */
function objection(data: SiteData, engine: Engine): Problem | undefined {
  if (data.chrome > engine.chrome) return { reason: 'held_back', detail: `Chrome ${data.chrome}` };
  const stores = data.buckets.flatMap((bucket) => bucket.stores);
  const foreign = stores.find(({ format }) => !engine.formats.includes(format));
  return foreign && { reason: 'held_back', detail: `a Chrome with the ${foreign.format} back end for IndexedDB` };
}

/** The orb's own version of each of a site's saved files, where it has one. */
function ownVersions({ buckets }: SiteData, locals: LocalBucket[]): Map<SavedFile, FileImage> {
  const [listing, own] = [listBuckets(locals), new Map<SavedFile, FileImage>()];
  for (const saved of buckets) {
    const id = locals.find(({ bucket }) => isSameBucket(bucket, saved))?.id;
    for (const file of saved.stores.flatMap(({ files }) => files)) {
      const state = listing.get(`${id}/${file.path}`);
      if (state) own.set(file, new FileImage(state.path, state.size));
    }
  }
  return own;
}

/** Returns the units whose files are all there, and the deleted ones. Each of the others gets its problem. */
export async function fetchSites(
  place: Workplace,
  units: Unit[],
  engine: Engine,
  localsOf: (key: string) => LocalBucket[],
) {
  const refuse = (key: string, problem: Problem): [] => {
    place.ledger.entry(key).problem = problem;
    return [];
  };
  const fail = (key: string, error: unknown) => refuse(key, { reason: 'restore_failed', detail: causeOf(error) });
  const allowed = units.flatMap(({ key, version, content }) => {
    const data = content?.kind === 'data' ? content : undefined;
    const problem = data && objection(data, engine);
    return problem ? refuse(key, problem) : { key, version, data };
  });
  const advance = place.meter(
    'restoring',
    allowed.reduce((sum, { data }) => sum + sizeOfContent(data ?? null), 0),
  );
  const assemble = async (key: string, data: SiteData) => {
    const assembly = new Assembly(data, place.newFolder(), advance);
    await assembly.takeOwn(ownVersions(data, localsOf(key)));
    return assembly;
  };
  const sites: ((typeof allowed)[number] & { assembly: Assembly | undefined })[] = [];
  for (const unit of allowed) {
    try {
      sites.push({ ...unit, assembly: unit.data && (await assemble(unit.key, unit.data)) });
    } catch (error) {
      fail(unit.key, error);
    }
  }
  const assemblies = sites.flatMap(({ assembly }) => assembly ?? []);
  await download(place.api, assemblies).catch((error) => {
    // A new orb must be complete (P2). One that has run before starts without the server (D2), and names what it lacks.
    if (!(error instanceof ServerAway) || place.ledger.isNew) throw error;
    for (const assembly of assemblies)
      if (assembly.runs.size > 0) assembly.fail(new Error('the server did not answer'));
  });
  return sites.flatMap((site) => (site.assembly?.failure ? fail(site.key, site.assembly.failure) : site));
}
