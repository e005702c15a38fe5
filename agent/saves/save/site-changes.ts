import pMap from 'p-map';
import { dataKey, describeKey, printOfContent, totalSize } from '../../../shared/merge/units.ts';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import {
  type Bucket,
  type Content,
  DEFAULT_BUCKET,
  MAX_SAVED_SITE_BYTES,
  MAX_SAVED_SITE_FILES,
  type SiteData,
  type Verdict,
} from '../../../shared/protocol/saves.ts';
import { bucketListFiles, type LocalBucket, listBuckets } from '../../chrome-files/buckets/read.ts';
import { chromeTimeNow } from '../../chrome-files/chrome-time.ts';
import { flushFiles } from '../../chrome-files/flush.ts';
import { Copies } from '../../chrome-files/snapshot/copies.ts';
import { mayBeEvicted } from '../eviction.ts';
import type { CompareSite } from '../restore/restore-sites.ts';
import { type Entry, isSettled } from '../state/ledger.ts';
import { causeOf } from '../state/status.ts';
import { ServerAway } from '../transfer/save-api.ts';
import { upload } from '../transfer/upload.ts';
import { captureSite, isUntouched } from './capture.ts';
import type { Workplace } from './context.ts';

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

const namedBuckets = (buckets: Bucket[] = []) =>
  String(buckets.flatMap(({ storageKey, name }) => (name === DEFAULT_BUCKET ? [] : `${storageKey} ${name}`)).sort());

/** Runs `work` on borrowed files. Should that fail, it runs again on copies, which Chrome cannot overtake. */
async function withCopies<T>(place: Workplace, work: (copies: Copies) => Promise<T>, mayBorrow = true): Promise<T> {
  const copies = new Copies(place.newFolder(), mayBorrow);
  try {
    const result = await work(copies);
    place.spent.push(copies.folder);
    return result;
  } catch (error) {
    place.remove(copies.folder);
    if (!copies.hasBorrowed || error instanceof ServiceError) throw error;
  }
  return withCopies(place, work, false);
}

/** A bucket's expiry is no change (L5). */
function unexpiredPrint(data: SiteData | null): string {
  const buckets = data?.buckets.filter(({ expiration }) => expiration === '0' || BigInt(expiration) > chromeTimeNow());
  return printOfContent(data && buckets?.length ? { ...data, buckets } : null);
}

/** A site as it is now; undefined if it holds what the ledger says. */
async function examine(place: Workplace, site: string, locals: LocalBucket[], chrome: number, copies: Copies) {
  const entry = place.ledger.entry(dataKey(site));
  const capture = await captureSite(site, locals, copies, place);
  const { buckets, hashKey } = capture;
  const draft: SiteData | null =
    buckets.length > 0 ? { kind: 'data', site, chrome, hashKey, chunks: [], buckets } : null;
  const hasOnlyExpired = entry.data && !entry.unanswered && unexpiredPrint(entry.data) === unexpiredPrint(draft);
  if (!hasOnlyExpired && place.ledger.differs(dataKey(site), printOfContent(draft))) return { draft, capture };
  entry.stamps = capture.stamps;
  return undefined;
}

function isQuiet(entry: Entry | undefined, locals: LocalBucket[], listing = listBuckets(locals)): boolean {
  const hasSameBuckets = namedBuckets(locals.map(({ bucket }) => bucket)) === namedBuckets(entry?.data?.buckets);
  return hasSameBuckets && isUntouched(listing, entry?.stamps) && !entry?.unanswered;
}

export const compareSite: CompareSite = async (place, key, locals) => {
  if (isQuiet(place.ledger.entries.get(key), locals)) return 'same';
  return withCopies(place, (copies) => examine(place, describeKey(key).site ?? '', locals, 0, copies)).then(
    (found) => (found ? 'changed' : 'same'),
    (error: Error) => error,
  );
};

/** Finds the sites whose data changed, and uploads their new chunks. A site that fails gets a problem and is left out. */
export async function uploadChangedSites(place: Workplace, chrome: number, sent: Sent): Promise<LocalChange[]> {
  const { ledger, api } = place;
  const sites = place.bucketsBySite();
  if (!sites) return [];
  const keys = new Set([...[...sites.keys()].map(dataKey), ...ledger.keysOf('data')]);
  const touched = [...keys].flatMap((key) => {
    const site = describeKey(key).site ?? '';
    if (place.neverSync.excludesHost(site)) ledger.entries.delete(key);
    const [entry, locals] = [ledger.entries.get(key), sites.get(site) ?? []];
    if (isSettled(entry)) return [];
    const listing = listBuckets(locals);
    if (isQuiet(entry, locals, listing)) return [];
    return [{ key, site, locals, files: listing.size, size: totalSize([...listing.values()]) }];
  });

  if (touched.length === 0) return [];

  // Sent off before the stores are read, and awaited only for a real change: a visit must not need the server.
  const verdicts = api.check(touched.map(({ key, size }) => ({ key, size, bases: ledger.bases(key) })));
  verdicts.catch(() => {});
  // Else a power cut could set the files back behind the ledger, and that would be saved as a change.
  const listFlushed = flushFiles(bucketListFiles(place.profile).values());
  const advance = place.meter('saving', totalSize(touched));

  const prepare = async (
    { key, site, locals, files, size }: (typeof touched)[number],
    index: number,
  ): Promise<LocalChange[]> => {
    if (size > MAX_SAVED_SITE_BYTES || files > MAX_SAVED_SITE_FILES)
      return [{ key, content: null, verdict: 'too_large' }];
    let left = size;
    const onChunk = (unpackedBytes: number, sentBytes: number) => {
      left -= unpackedBytes;
      advance(unpackedBytes);
      sent.sentBytes += sentBytes;
      sent.sentChunks += Math.sign(sentBytes);
    };
    const send = async (copies: Copies): Promise<LocalChange[]> => {
      const { draft = null, capture } = (await examine(place, site, locals, chrome, copies)) ?? {};
      if (!capture) return [];
      if (mayBeEvicted(ledger.entry(key).data, draft, copies.folder)) {
        ledger.entry(key).problem = { reason: 'evicted' };
        return [];
      }
      const verdict = draft && (await verdicts)[index];
      if (draft && verdict !== 'accepted') return [{ key, content: null, verdict: verdict ?? 'invalid' }];
      const flushed = flushFiles(copies.taken.values());
      const content = draft && (await upload(api, draft, capture, onChunk));
      await Promise.all([flushed, listFlushed]);
      return [{ key, content, stamps: capture.stamps }];
    };
    try {
      return await withCopies(place, send);
    } catch (error) {
      if (error instanceof ServerAway) throw error;
      ledger.entry(key).problem = { reason: 'save_failed', detail: causeOf(error) };
      return [];
    } finally {
      advance(left);
    }
  };
  return (await pMap(touched, prepare, { concurrency: SITES_AT_ONCE })).flat();
}
