import pMap from 'p-map';
import { dataKey, describeKey, printOfContent, totalSize } from '../../shared/merge/units.ts';
import {
  type Bucket,
  type Content,
  DEFAULT_BUCKET,
  MAX_SAVED_SITE_BYTES,
  MAX_SAVED_SITE_FILES,
  type SiteData,
  type Verdict,
} from '../../shared/protocol/saves.ts';
import { type LocalBucket, listBuckets } from '../disk/buckets.ts';
import { captureSite, isUntouched, isWorthBuildingOn } from './capture.ts';
import { mayBeEvicted } from './eviction.ts';
import type { Entry } from './ledger.ts';
import { ServerAway } from './save-api.ts';
import { causeOf } from './summary.ts';
import { upload } from './upload.ts';
import type { Workplace } from './workplace.ts';

/** A unit that differs from the ledger's. With a verdict it was refused before the upload. */
export interface LocalChange {
  key: string;
  content: Content | null;
  stamps?: Record<string, string>;
  verdict?: Verdict;
}

export interface Sent {
  sentBytes: number;
  sentChunks: number;
}

const SITES_AT_ONCE = 3;

/** Until the next restore, Chrome's files say nothing about such a unit that the server could accept. */
export const isSettled = (entry: Entry | undefined) =>
  ['lost', 'held_back', 'restore_failed', 'evicted'].includes(entry?.problem?.reason ?? '');

const namedBuckets = (buckets: Bucket[] = []) =>
  String(buckets.flatMap(({ storageKey, name }) => (name === DEFAULT_BUCKET ? [] : `${storageKey} ${name}`)).sort());

/** A site as it is now, with its copies in `folder`; undefined if it holds what the ledger says. */
function examine(place: Workplace, site: string, locals: LocalBucket[], chrome: number, folder: string) {
  const entry = place.ledger.entry(dataKey(site));
  const base = entry.data && isWorthBuildingOn(entry.data) ? entry : {};
  const { buckets, copies, stamps } = captureSite(locals, base, folder, place);
  const draft: SiteData | null = buckets.length > 0 ? { kind: 'data', site, chrome, chunks: [], buckets } : null;
  if (place.ledger.differs(dataKey(site), printOfContent(draft))) {
    return { draft, copies, stamps, base: base === entry ? entry.data : undefined };
  }
  entry.stamps = stamps;
  return undefined;
}

function isQuiet(entry: Entry | undefined, locals: LocalBucket[], listing = listBuckets(locals)): boolean {
  const hasSameBuckets = namedBuckets(locals.map(({ bucket }) => bucket)) === namedBuckets(entry?.data?.buckets);
  return hasSameBuckets && isUntouched(listing, entry?.stamps) && !entry?.unanswered;
}

/** How a site in a stopped Chrome's folder stands to the ledger. A site that cannot be looked at gives the reason. */
export function compareSite(place: Workplace, key: string, locals: LocalBucket[]): 'same' | 'changed' | Error {
  if (isQuiet(place.ledger.entries.get(key), locals)) return 'same';
  const folder = place.newFolder();
  try {
    return examine(place, describeKey(key).site ?? '', locals, 0, folder) ? 'changed' : 'same';
  } catch (error) {
    return error as Error;
  } finally {
    place.remove(folder);
  }
}

/** Finds the sites whose data changed, and uploads their new chunks. A site that fails gets a problem and is left out. */
export async function uploadChangedSites(place: Workplace, chrome: number, sent: Sent): Promise<LocalChange[]> {
  const { ledger, api } = place;
  const sites = place.bucketsBySite();
  if (!sites) return [];
  const keys = new Set([...[...sites.keys()].map(dataKey), ...ledger.keysOf('data')]);
  const touched = [...keys].flatMap((key) => {
    const site = describeKey(key).site ?? '';
    const [entry, locals] = [ledger.entries.get(key), sites.get(site) ?? []];
    if (isSettled(entry)) return [];
    const listing = listBuckets(locals);
    if (isQuiet(entry, locals, listing)) return [];
    return [{ key, site, locals, files: listing.size, size: totalSize([...listing.values()]) }];
  });

  // Asked once, and only if a site has really changed: a visit must not need the server.
  let verdicts: Promise<Verdict[]> | undefined;
  const verdictOf = async (index: number) => {
    verdicts ??= api.check(touched.map(({ key, size }) => ({ key, size, bases: ledger.bases(key) })));
    return (await verdicts)[index];
  };
  const progress = { doing: 'saving' as const, bytes: 0, total: totalSize(touched) };
  const advance = (bytes: number) => {
    progress.bytes += bytes;
    place.onProgress(progress);
  };

  const prepare = async (
    { key, site, locals, files, size }: (typeof touched)[number],
    index: number,
  ): Promise<LocalChange[]> => {
    if (size > MAX_SAVED_SITE_BYTES || files > MAX_SAVED_SITE_FILES)
      return [{ key, content: null, verdict: 'too_large' }];
    const folder = place.newFolder();
    let left = size;
    try {
      const found = examine(place, site, locals, chrome, folder);
      if (!found) return [];
      const { draft, copies, stamps, base } = found;
      if (mayBeEvicted(ledger.entry(key).data, draft, folder)) {
        ledger.entry(key).problem = { reason: 'evicted' };
        return [];
      }
      if (!draft) return [{ key, content: null, stamps }];
      const verdict = await verdictOf(index);
      if (verdict !== 'accepted') return [{ key, content: null, verdict }];
      const content = await upload(api, draft, copies, base, (unpackedBytes, sentBytes) => {
        left -= unpackedBytes;
        advance(unpackedBytes);
        sent.sentBytes += sentBytes;
        sent.sentChunks += Math.sign(sentBytes);
      });
      return [{ key, content, stamps }];
    } catch (error) {
      if (error instanceof ServerAway) throw error;
      ledger.entry(key).problem = { reason: 'save_failed', detail: causeOf(error) };
      return [];
    } finally {
      advance(left);
      place.remove(folder);
    }
  };
  return (await pMap(touched, prepare, { concurrency: SITES_AT_ONCE })).flat();
}
