import { statfsSync } from 'node:fs';
import pMap from 'p-map';
import { describeKey, isSameBucket, sizeOfContent, totalSize } from '../../../shared/merge/units.ts';
import {
  MAX_SAVED_SITE_BYTES,
  MAX_SAVED_SITE_FILES,
  type SaveVerdict,
  type SiteData,
} from '../../../shared/protocol/saves.ts';
import { bucketListFiles, type LocalBucket, listBucketFiles } from '../../chrome-files/buckets/read.ts';
import { flushFiles } from '../../chrome-files/flush.ts';
import type { LocalChange } from '../state/ledger.ts';
import { isBlockedUntilRestore } from '../state/unit-state.ts';
import { isServerAway } from '../transfer/save-api.ts';
import { upload } from '../transfer/upload.ts';
import { ifSiteChanged, isUntouched } from './compare.ts';
import type { SaveContext } from './context.ts';
import { CorruptStore } from './stores.ts';

/** The ledger key under which a fault of Chrome's list of buckets is reported. */
export const BUCKET_LIST_KEY = 'site-data';
const SITES_AT_ONCE = 3;
/** Chrome evicts whole buckets when less than the smaller of these is free. */
const EVICTION_THRESHOLD = { bytes: 2 * 2 ** 30, share: 0.1 };

export interface SentTotals {
  sentBytes: number;
  sentChunks: number;
}

interface TouchedSite {
  key: string;
  buckets: LocalBucket[];
  fileCount: number;
  size: number;
}

/** Finds the sites whose records have changed, uploads their new chunks, and returns the changes to commit. */
export async function uploadChangedSites(context: SaveContext, sent: SentTotals): Promise<LocalChange[]> {
  const { ledger, api } = context;
  const touched = findTouchedSites(context);
  if (touched.length === 0) return [];

  // Only a real change waits for these verdicts, so that saving after a mere visit works with the server away.
  const verdicts = api.check(touched.map(({ key, size }) => ({ key, size, bases: ledger.bases(key) })));
  verdicts.catch(() => {});
  const addProgress = context.trackProgress('saving', totalSize(touched));

  const uploadOne = async (site: TouchedSite, index: number) => {
    let bytesLeft = site.size;
    const onChunk = (unpackedBytes: number, sentBytes: number) => {
      bytesLeft -= unpackedBytes;
      addProgress(unpackedBytes);
      sent.sentBytes += sentBytes;
      if (sentBytes > 0) sent.sentChunks++;
    };
    try {
      return await uploadSite(context, site, async () => (await verdicts)[index] ?? 'invalid', onChunk);
    } catch (error) {
      if (isServerAway(error)) throw error;
      if (error instanceof CorruptStore) ledger.found(site.key, 'corrupt');
      else ledger.saveFailed(site.key, error);
      return undefined;
    } finally {
      addProgress(bytesLeft);
    }
  };
  return (await pMap(touched, uploadOne, { concurrency: SITES_AT_ONCE })).filter((change) => change !== undefined);
}

function findTouchedSites(context: SaveContext): TouchedSite[] {
  const { ledger } = context;
  try {
    const sites = context.bucketsByKey();
    if (!sites) return [];
    return [...new Set([...sites.keys(), ...ledger.keysOfKind('data')])].flatMap((key) => {
      if (context.neverSync.excludesHost(describeKey(key).site ?? '')) ledger.untrack(key);
      const [entry, buckets] = [ledger.get(key), sites.get(key) ?? []];
      if (isBlockedUntilRestore(entry.state)) return [];
      const listing = listBucketFiles(buckets);
      if (isUntouched(entry, buckets, listing)) return [];
      return { key, buckets, fileCount: listing.size, size: totalSize([...listing.values()]) };
    });
  } catch (error) {
    ledger.saveFailed(BUCKET_LIST_KEY, error);
    return [];
  }
}

/** Undefined if the site has no change, or one that must not be committed. */
async function uploadSite(
  context: SaveContext,
  { key, buckets, fileCount, size }: TouchedSite,
  awaitVerdict: () => Promise<SaveVerdict>,
  onChunk: (unpackedBytes: number, sentBytes: number) => void,
): Promise<LocalChange | undefined> {
  const { ledger } = context;
  if (size > MAX_SAVED_SITE_BYTES || fileCount > MAX_SAVED_SITE_FILES) return void ledger.saveRefused(key, 'too_large');
  return ifSiteChanged(context, key, buckets, async (capture, copies) => {
    if (mayBeEvicted(ledger.get(key).data, capture.data, copies.folder)) return void ledger.found(key, 'evicted');
    const verdict = capture.data ? await awaitVerdict() : 'accepted';
    if (verdict !== 'accepted') return void ledger.saveRefused(key, verdict);
    // Without this flush, a power cut could set the files back behind the ledger, and that would be saved as a change.
    const flushed = flushFiles([...copies.taken.values(), ...bucketListFiles(context.defaultFolder).values()]);
    const content = capture.data && (await upload(context.api, capture.data, capture, onChunk));
    await flushed;
    return { key, content, stamps: capture.stamps };
  });
}

/** An eviction is no change (L5), but it looks like a site clearing its own data. Only a nearly full disk tells them apart. */
function mayBeEvicted(before: SiteData | undefined, now: SiteData | null, folder: string): boolean {
  if (!before || before.buckets.every((bucket) => now?.buckets.some((other) => isSameBucket(bucket, other))))
    return false;
  const { bavail, blocks, bsize } = statfsSync(folder);
  const threshold = Math.min(EVICTION_THRESHOLD.bytes, EVICTION_THRESHOLD.share * blocks * bsize);
  return bavail * bsize - sizeOfContent(before) < threshold;
}
