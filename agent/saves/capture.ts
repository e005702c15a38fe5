import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { filesOf, totalSize } from '../../shared/merge/units.ts';
import { fingerprint } from '../../shared/model/fingerprint.ts';
import {
  type Bucket,
  DEFAULT_BUCKET,
  type SavedFile,
  type SavedStore,
  type SiteData,
  type StoreFormat,
} from '../../shared/protocol/saves.ts';
import { type LocalBucket, listBuckets } from '../disk/buckets.ts';
import { liveEntries } from '../disk/leveldb-entries.ts';
import { printOfRecords } from '../disk/record-print.ts';
import { type Listing, snapshot } from '../disk/snapshot.ts';
import { hashBlocks } from './blocks.ts';
import type { Entry } from './ledger.ts';
import type { Workplace } from './workplace.ts';

/** A site as it was at one instant. Its blocks have hashes; the upload gives them their places. */
export interface Capture {
  buckets: SiteData['buckets'];
  /** Where the copy of each file lies that is not simply the base's. */
  copies: Map<SavedFile, string>;
  stamps: Record<string, string>;
}

export class TornStore extends Error {}

/** Whether a failure to read a copy lies with its contents, and not with this machine. */
export function isDamage(error: unknown): boolean {
  const { code } = error as { code?: string };
  return !code || /^(?:SQLITE_(?:CORRUPT|NOTADB)|ENOENT|ERR_OUT_OF_RANGE|ERR_BUFFER|GenericFailure)/.test(code);
}

/** The files of one database, or of one origin-private file system, by their names in a listing. */
interface StoreFiles {
  bucketId: number;
  name: string;
  format: StoreFormat;
  names: string[];
}

const STORE = /^(\d+)\/(FileSystem(?=\/)|IndexedDB\/indexeddb(?=\.)|IndexedDB\/[A-Z2-7]+)/;
/** These are read to hash a store's records. Its other files are blobs and origin-private files. */
const DATABASE_FILE = /\/Paths\/|\.leveldb\/|\/IndexedDB\/[A-Z2-7]+(?:-wal|-journal)?$/;
const pathOf = (name: string) => name.slice(name.indexOf('/') + 1);

function storesOf(names: Iterable<string>): Map<string, StoreFiles> {
  const stores = new Map<string, StoreFiles>();
  for (const each of names) {
    const [id, bucketId, name] = STORE.exec(each) ?? [];
    if (!id || !name) continue;
    const format = name === 'FileSystem' ? 'files' : name.endsWith('indexeddb') ? 'leveldb' : 'sqlite';
    stores.get(id)?.names.push(each) ?? stores.set(id, { bucketId: Number(bucketId), name, format, names: [each] });
  }
  return stores;
}

function stampsOf(listing: Listing): Record<string, string> {
  return Object.fromEntries([...listing].map(([name, { stamp, fresh }]) => [name, fresh ? '' : stamp]));
}

export function isUntouched(listing: Listing, stamps: Record<string, string> = {}): boolean {
  return (
    listing.size === Object.keys(stamps).length && [...listing].every(([name, { stamp }]) => stamps[name] === stamp)
  );
}

/** A site that keeps more dead bytes than live ones in its chunks is sent anew, so that those can be collected. */
export function isWorthBuildingOn(base: SiteData): boolean {
  const stored = base.chunks.reduce((sum, { unpackedSize }) => sum + unpackedSize, 0);
  return stored <= 2 * totalSize(filesOf(base)) + 2 ** 20;
}

export const isSameBucket = (a: Bucket, b: Bucket) => a.storageKey === b.storageKey && a.name === b.name;

/** Copies into `folder` the stores of a site that were touched since `base`, and describes the whole site. */
export function captureSite(
  locals: LocalBucket[],
  base: Pick<Entry, 'data' | 'stamps'>,
  folder: string,
  { pause, setup }: Workplace,
): Capture {
  const { stamps = {} } = base;
  const earlier = storesOf(Object.keys(stamps));
  const baseBuckets = new Map(
    locals.map(({ id, bucket }) => [id, base.data?.buckets.find((b) => isSameBucket(b, bucket))]),
  );
  const baseOf = (store: StoreFiles) => baseBuckets.get(store.bucketId)?.stores.find(({ name }) => name === store.name);
  const toCopy = (id: string, store: StoreFiles, listing: Listing) => {
    const known = new Set(baseOf(store)?.files.map(({ path }) => path));
    const isSame = (name: string) => stamps[name] === listing.get(name)?.stamp;
    if (store.names.length === earlier.get(id)?.names.length && store.names.every(isSame)) return [];
    return store.names.filter((name) => DATABASE_FILE.test(name) || !isSame(name) || !known.has(pathOf(name)));
  };
  const choose = (listing: Listing) =>
    [...storesOf(listing.keys())].flatMap(([id, store]) => toCopy(id, store, listing));
  const listing = snapshot(() => listBuckets(locals), folder, pause, choose);

  const copies: Capture['copies'] = new Map();
  const buckets = new Map(locals.map(({ id, bucket }) => [id, { ...bucket, stores: [] as SavedStore[] }]));
  for (const [id, store] of storesOf(listing.keys())) {
    const copied = new Set(toCopy(id, store, listing));
    const bucket = buckets.get(store.bucketId);
    const hasLiveRecords = bucket?.name === DEFAULT_BUCKET && setup.liveStorageKeys.includes(bucket.storageKey);
    const saved =
      copied.size === 0
        ? baseOf(store)
        : describeStore({ ...store, hasLiveRecords }, copied, baseOf(store), folder, copies);
    if (saved) bucket?.stores.push(saved);
  }
  const kept = [...buckets.values()].filter(({ name, stores }) => stores.length > 0 || name !== DEFAULT_BUCKET);
  return { buckets: kept, copies, stamps: stampsOf(listing) };
}

/** Undefined for a store that holds nothing, and `base` for one whose records are the same. */
function describeStore(
  store: StoreFiles & { hasLiveRecords: boolean },
  copied: Set<string>,
  base: SavedStore | undefined,
  folder: string,
  copies: Capture['copies'],
) {
  const { name, format, hasLiveRecords } = store;
  const describeFiles = () => {
    const known = new Map(base?.files.map((file) => [file.path, file]));
    return store.names.flatMap((each): SavedFile[] | SavedFile => {
      const [path, copy] = [pathOf(each), join(folder, each)];
      if (!copied.has(each)) return known.get(path) ?? [];
      // Opening a SQLite copy has played its journal into it.
      if (!existsSync(copy)) return [];
      const { size, hashes } = hashBlocks(copy);
      const file: SavedFile = { path, size, blocks: hashes.map((hash) => [hash, 0, 0]) };
      copies.set(file, copy);
      return file;
    });
  };
  const root = join(folder, String(store.bucketId), name);
  const files = format === 'files' ? describeFiles() : undefined;
  let print = '';
  try {
    if (files) print = printOfFileSystem(root, files);
    else if (format === 'leveldb') print = printOfRecords(format, `${root}.leveldb`, hasLiveRecords);
    else if (existsSync(root)) print = printOfRecords('sqlite', root, hasLiveRecords);
  } catch (cause) {
    throw isDamage(cause) ? new TornStore('one of its stores is damaged', { cause }) : cause;
  }
  if (print === '') return undefined;
  return print === base?.print ? base : { name, format, print, files: files ?? describeFiles() };
}

/** `t` is the origin-private file system, and `p` the persistent one of the older API. */
function printOfFileSystem(root: string, files: SavedFile[]): string {
  const tree = ['t', 'p'].flatMap((type) =>
    [...liveEntries(join(root, type, 'Paths'), (_, value) => value.toString('hex'))].map((entry) => `${type} ${entry}`),
  );
  if (!tree.some((entry) => entry.includes('CHILD_OF:'))) return '';
  const contents = files
    .filter(({ path }) => !DATABASE_FILE.test(path))
    .map((f) => `${f.path} ${f.blocks.map(([hash]) => hash)}`);
  return fingerprint([...tree, ...contents].sort().join('\n'));
}
