import { join } from 'node:path';
import { fingerprintOfContent } from '../../../shared/merge/units.ts';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import { type Bucket, DEFAULT_BUCKET, type SiteData } from '../../../shared/protocol/saves.ts';
import { type LocalBucket, listBucketFiles } from '../../chrome-files/buckets/read.ts';
import { chromeTimeNow } from '../../chrome-files/chrome-time.ts';
import { Copies } from '../../chrome-files/snapshot/copies.ts';
import { removeAll } from '../../util/files.ts';
import type { LedgerEntry } from '../state/ledger.ts';
import { type Capture, captureSite } from './capture.ts';
import type { SaveContext } from './context.ts';
import { CorruptStore, isCorruption } from './stores.ts';

// Compares a site in Chrome's folder with its ledger entry: first by file stamps, and then by records.

const namedBuckets = (buckets: Bucket[] = []) =>
  String(buckets.flatMap(({ storageKey, name }) => (name === DEFAULT_BUCKET ? [] : `${storageKey} ${name}`)).sort());

/** Whether the stamps alone show that the site has nothing to save. */
export function isUntouched(entry: LedgerEntry, buckets: LocalBucket[], listing = listBucketFiles(buckets)): boolean {
  const { data, stamps = {}, unanswered } = entry;
  // A version whose commit got no answer has no stamps, which must not match a site that has no files any more.
  const lacksStamps = !entry.stamps && entry.fingerprint !== '';
  return (
    !unanswered &&
    !lacksStamps &&
    namedBuckets(buckets.map(({ bucket }) => bucket)) === namedBuckets(data?.buckets) &&
    listing.size === Object.keys(stamps).length &&
    [...listing].every(([name, { stamp }]) => stamps[name] === stamp)
  );
}

/** A bucket's expiry is no change (L5). */
function fingerprintWithoutExpired(data: SiteData | null): string {
  const buckets = data?.buckets.filter(({ expiration }) => expiration === '0' || BigInt(expiration) > chromeTimeNow());
  return fingerprintOfContent(data && buckets?.length ? { ...data, buckets } : null);
}

/**
 * Takes a snapshot of a site, and calls `onChanged` with it if its records differ from the ledger. Large files are hard
 * links at first. If that attempt fails, perhaps because Chrome wrote to one, it is repeated with copies.
 */
export async function ifSiteChanged<T>(
  context: SaveContext,
  key: string,
  buckets: LocalBucket[],
  onChanged: (capture: Capture, copies: Copies) => Promise<T>,
): Promise<T | undefined> {
  const { ledger } = context;
  for (let mayLink = true; ; mayLink = false) {
    const copies = new Copies(context.newScratchFolder(), mayLink);
    try {
      const capture = await captureSite(context, key, buckets, copies);
      const { data, unanswered } = ledger.get(key);
      const hasOnlyExpired =
        data && !unanswered && fingerprintWithoutExpired(data) === fingerprintWithoutExpired(capture.data);
      if (!hasOnlyExpired && ledger.differsFrom(key, capture.data)) return await onChanged(capture, copies);
      ledger.foundUnchanged(key, capture.stamps);
      return undefined;
    } catch (error) {
      if (!copies.hasLinks || error instanceof ServiceError) throw error;
    } finally {
      removeAll(copies.folder);
    }
  }
}

/** For a stopped Chrome. `unreadable` is a fault of this machine, such as a full disk. */
export async function compareSite(context: SaveContext, key: string, buckets: LocalBucket[]) {
  if (isUntouched(context.ledger.get(key), buckets)) return 'same';
  try {
    return (await ifSiteChanged(context, key, buckets, async () => true)) ? 'changed' : 'same';
  } catch (error) {
    return error instanceof CorruptStore ? 'corrupt' : 'unreadable';
  }
}

/** Chrome empties a store that it cannot read. Marking the site first keeps that from being saved as a deletion. */
export async function markDamagedSites(context: SaveContext): Promise<void> {
  const { state, ledger, setup } = context;
  const [sites, marked] = [bucketsUnlessCorrupt(context), state.integrityMarkedKeys(setup.neverSync)];
  for (const key of ledger.keysOfKind('data')) {
    if (!ledger.mayBeOnServer(key)) continue;
    const comparison = sites ? await compareSite(context, key, sites.get(key) ?? []) : 'corrupt';
    if (comparison === 'corrupt' || (comparison !== 'same' && marked.has(key))) ledger.found(key, 'needs_restore');
  }
}

/** Only Chrome's list of buckets says which site a numbered folder belongs to. If it is corrupt, they are all removed. */
export function bucketsUnlessCorrupt(context: SaveContext): Map<string, LocalBucket[]> | undefined {
  try {
    return context.bucketsByKey();
  } catch (error) {
    if (!isCorruption(error)) throw error;
    for (const name of ['WebStorage', 'File System']) removeAll(join(context.defaultFolder, name));
    return undefined;
  }
}
