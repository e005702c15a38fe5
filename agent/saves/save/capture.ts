import { describeKey, filesOf, isSameBucket, totalSize } from '../../../shared/merge/units.ts';
import { DEFAULT_BUCKET, type SavedStore, type SiteData } from '../../../shared/protocol/saves.ts';
import { type LocalBucket, listBucketFiles } from '../../chrome-files/buckets/read.ts';
import type { Copies } from '../../chrome-files/snapshot/copies.ts';
import type { Listing } from '../../chrome-files/snapshot/listing.ts';
import { snapshot } from '../../chrome-files/snapshot/snapshot.ts';
import type { Stamps } from '../state/ledger.ts';
import { newHashKey } from '../transfer/blocks.ts';
import type { BlockSource } from '../transfer/upload.ts';
import type { SaveContext } from './context.ts';
import { DATABASE_FILE, groupIntoStores, pathInBucket, type StoreFiles, StoreReader } from './stores.ts';

/** A site as it was at one instant. */
export interface Capture extends BlockSource {
  /** Its manifest, with block hashes but no chunks yet. Null if the site has no data. */
  data: SiteData | null;
  stamps: Stamps;
}

/** Once a site's chunks hold more dead bytes than live ones, it is sent whole, so that the server can delete them. */
function isWorthReusing(base: SiteData): boolean {
  const stored = base.chunks.reduce((sum, { unpackedSize }) => sum + unpackedSize, 0);
  return stored <= 2 * totalSize(filesOf(base)) + 2 ** 20;
}

/** Takes a snapshot of the stores that Chrome has touched since the ledger entry, and describes the whole site. */
export async function captureSite(
  { state, ledger, pause, callbacks, chromePid }: SaveContext,
  key: string,
  localBuckets: LocalBucket[],
  copies: Copies,
): Promise<Capture> {
  const [site = '', entry] = [describeKey(key).site, ledger.get(key)];
  const base = entry.data && isWorthReusing(entry.data) ? entry.data : undefined;
  // A site that is sent whole counts as touched everywhere.
  const oldStamps = entry.data && !base ? {} : (entry.stamps ?? {});
  const oldStores = groupIntoStores(Object.keys(oldStamps));
  const savedBuckets = new Map(
    localBuckets.map(({ id, bucket }) => [id, entry.data?.buckets.find((saved) => isSameBucket(saved, bucket))]),
  );
  const savedStore = (store: StoreFiles) =>
    savedBuckets.get(store.bucketId)?.stores.find(({ name }) => name === store.name);
  const baseStore = (store: StoreFiles) => base && savedStore(store);

  /** None of an untouched store. Of any other, its database and each file that the base does not already have. */
  const filesToRead = (id: string, store: StoreFiles, listing: Listing) => {
    const isSame = (name: string) => oldStamps[name] === listing.get(name)?.stamp;
    if (store.names.length === oldStores.get(id)?.names.length && store.names.every(isSame)) return [];
    const inBase = new Set(baseStore(store)?.files.map(({ path }) => path));
    return store.names.filter((name) => DATABASE_FILE.test(name) || !isSame(name) || !inBase.has(pathInBucket(name)));
  };
  const listing = snapshot(
    () => listBucketFiles(localBuckets),
    copies,
    pause,
    (listing) => [...groupIntoStores(listing.keys())].flatMap(([id, store]) => filesToRead(id, store, listing)),
  );
  // Asked after the snapshot, so that a site's first token is already known to sync live.
  const liveStorageKeys = callbacks.liveStorageKeys(site);

  const hashKey = entry.data?.hashKey ?? newHashKey();
  // A crash can corrupt a store anywhere, so with Chrome stopped every touched store is checked whole.
  const reader = new StoreReader(copies, hashKey, !chromePid);
  const bucketsById = new Map(localBuckets.map(({ id, bucket }) => [id, { ...bucket, stores: [] as SavedStore[] }]));
  for (const [id, store] of groupIntoStores(listing.keys())) {
    const bucket = bucketsById.get(store.bucketId);
    const getOptions = async () => {
      const hasLiveRecords = bucket?.name === DEFAULT_BUCKET && (await liveStorageKeys).includes(bucket.storageKey);
      // A visit or the agent may have made an empty store. Saving that could beat another orb's save of real records.
      return { hasLiveRecords, mayBeEmpty: !hasLiveRecords && !!savedStore(store) };
    };
    const isTouched = filesToRead(id, store, listing).length > 0;
    const saved = isTouched ? await reader.describe(store, baseStore(store), getOptions) : baseStore(store);
    if (saved) bucket?.stores.push(saved);
  }
  copies.assertLinksUnchanged();

  const buckets = [...bucketsById.values()].filter(({ name, stores }) => stores.length > 0 || name !== DEFAULT_BUCKET);
  const chrome = state.lastChrome?.chrome ?? 0;
  return {
    data: buckets.length > 0 ? { kind: 'data', site, chrome, hashKey, chunks: [], buckets } : null,
    base,
    images: reader.images,
    // A racy stamp is left empty, so that the next save reads that file again.
    stamps: Object.fromEntries([...listing].map(([name, { stamp, racyForMs }]) => [name, racyForMs > 0 ? '' : stamp])),
  };
}
