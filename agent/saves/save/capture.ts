import { dataKey, filesOf, isSameBucket, totalSize } from '../../../shared/merge/units.ts';
import { DEFAULT_BUCKET, type SavedFile, type SavedStore, type SiteData } from '../../../shared/protocol/saves.ts';
import { type LocalBucket, listBuckets } from '../../chrome-files/buckets/read.ts';
import type { Copies } from '../../chrome-files/snapshot/copies.ts';
import { type Listing, snapshot } from '../../chrome-files/snapshot/snapshot.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { newHashKey } from '../transfer/blocks.ts';
import type { Workplace } from './context.ts';
import { DATABASE_FILE, pathOf, type StoreFiles, StoreReader, storesOf } from './stores.ts';

/** A site as it was at one instant. Its blocks have hashes; the upload gives them their places. */
export interface Capture extends Pick<SiteData, 'buckets' | 'hashKey'> {
  /** The saved version that it builds on, and the contents of each file that is not simply that one's. */
  base: SiteData | undefined;
  images: Map<SavedFile, FileImage>;
  stamps: Record<string, string>;
}

function stampsOf(listing: Listing): Record<string, string> {
  return Object.fromEntries([...listing].map(([name, { stamp, freshForMs }]) => [name, freshForMs > 0 ? '' : stamp]));
}

export function isUntouched(listing: Listing, stamps: Record<string, string> = {}): boolean {
  return (
    listing.size === Object.keys(stamps).length && [...listing].every(([name, { stamp }]) => stamps[name] === stamp)
  );
}

/** A site that keeps more dead bytes than live ones in its chunks is sent anew, so that those can be collected. */
function isWorthBuildingOn(base: SiteData): boolean {
  const stored = base.chunks.reduce((sum, { unpackedSize }) => sum + unpackedSize, 0);
  return stored <= 2 * totalSize(filesOf(base)) + 2 ** 20;
}

/** Takes the stores of a site that were touched since the ledger's entry, and describes the whole site. */
export async function captureSite(
  site: string,
  locals: LocalBucket[],
  copies: Copies,
  { pause, ledger, supervisor }: Workplace,
): Promise<Capture> {
  const entry = ledger.entry(dataKey(site));
  const base = entry.data && isWorthBuildingOn(entry.data) ? entry.data : undefined;
  const stamps = ((base || !entry.data) && entry.stamps) || {};
  const earlier = storesOf(Object.keys(stamps));
  const savedBuckets = new Map(
    locals.map(({ id, bucket }) => [id, entry.data?.buckets.find((b) => isSameBucket(b, bucket))]),
  );
  const savedOf = (store: StoreFiles) =>
    savedBuckets.get(store.bucketId)?.stores.find(({ name }) => name === store.name);
  const baseOf = (store: StoreFiles) => base && savedOf(store);
  const toTake = (id: string, store: StoreFiles, listing: Listing) => {
    const known = new Set(baseOf(store)?.files.map(({ path }) => path));
    const isSame = (name: string) => stamps[name] === listing.get(name)?.stamp;
    if (store.names.length === earlier.get(id)?.names.length && store.names.every(isSame)) return [];
    return store.names.filter((name) => DATABASE_FILE.test(name) || !isSame(name) || !known.has(pathOf(name)));
  };
  const choose = (listing: Listing) =>
    [...storesOf(listing.keys())].flatMap(([id, store]) => toTake(id, store, listing));
  const listing = snapshot(() => listBuckets(locals), copies, pause, choose);
  // Asked only now, so that a site's first token is not taken for site data.
  const liveStorageKeys = supervisor.liveStorageKeys(site);

  const hashKey = entry.data?.hashKey ?? newHashKey();
  // A store is torn by a crash, so it is checked whole at least when Chrome is not running.
  const reader = new StoreReader(copies, hashKey, !pause.chromePid);
  const buckets = new Map(locals.map(({ id, bucket }) => [id, { ...bucket, stores: [] as SavedStore[] }]));
  for (const [id, store] of storesOf(listing.keys())) {
    const bucket = buckets.get(store.bucketId);
    const askRules = async () => {
      const hasLiveRecords = bucket?.name === DEFAULT_BUCKET && (await liveStorageKeys).includes(bucket.storageKey);
      // A visit or the agent may have made an empty store, and its save must not beat that of an orb with records.
      return { hasLiveRecords, mayBeEmpty: !hasLiveRecords && !!savedOf(store) };
    };
    const isTouched = toTake(id, store, listing).length > 0;
    const saved = isTouched ? await reader.describe(store, baseOf(store), askRules) : baseOf(store);
    if (saved) bucket?.stores.push(saved);
  }
  copies.assertIntact();
  const kept = [...buckets.values()].filter(({ name, stores }) => stores.length > 0 || name !== DEFAULT_BUCKET);
  return { buckets: kept, hashKey, base, images: reader.images, stamps: stampsOf(listing) };
}
