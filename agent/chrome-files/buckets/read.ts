import { join } from 'node:path';
import * as z from 'zod';
import { parseStorageKey } from '../../../shared/model/storage-key.ts';
import { Bucket, DEFAULT_BUCKET } from '../../../shared/protocol/saves.ts';
import { readEntries } from '../leveldb/entries.ts';
import { Copies } from '../snapshot/copies.ts';
import { databaseFiles, dataFilesUnder, type Listing, stampOfAll } from '../snapshot/listing.ts';
import type { Pause } from '../snapshot/pause.ts';
import { snapshot } from '../snapshot/snapshot.ts';
import { hasTable, withDatabaseCopy } from '../sqlite/database.ts';

export const QUOTA_DATABASE = 'WebStorage/QuotaManager';
export const ORIGINS_DATABASE = 'File System/Origins';

/**
 * A storage bucket in this Chrome's folder. A save names its files as if they all lay under `WebStorage/<id>`, and
 * `folders` maps the start of each such name to the real folder.
 */
export interface LocalBucket {
  id: number;
  bucket: Bucket;
  folders: [prefix: string, folder: string][];
}

/** A first-party default bucket predates the bucket API, and lies in folders that are named after its origin. */
export function originFolderName({ storageKey, name }: Bucket): string | undefined {
  const parsed = parseStorageKey(storageKey);
  if (!parsed || name !== DEFAULT_BUCKET || parsed.topLevelSite || parsed.crossSiteAncestor) return undefined;
  const { protocol, hostname, port } = new URL(parsed.origin);
  return `${protocol.slice(0, -1)}_${hostname.replaceAll(':', '_')}_${port || 0}`;
}

/** `fileSystems` holds the entries of the Origins database. */
export function locateBucket(
  profile: string,
  id: number,
  bucket: Bucket,
  fileSystems: Map<string, string>,
): LocalBucket {
  const origin = originFolderName(bucket);
  if (!origin) {
    const folders = ['IndexedDB', 'FileSystem'].map((name): [string, string] => [
      `${name}/`,
      join(profile, 'WebStorage', String(id), name),
    ]);
    return { id, bucket, folders };
  }
  const databases = join(profile, 'IndexedDB', origin);
  const folders: LocalBucket['folders'] = [
    ['IndexedDB/indexeddb.leveldb/', `${databases}.indexeddb.leveldb`],
    ['IndexedDB/indexeddb.blob/', `${databases}.indexeddb.blob`],
    ['IndexedDB/', databases],
  ];
  const fileSystem = fileSystems.get(`ORIGIN:${origin}`);
  if (fileSystem) folders.push(['FileSystem/', join(profile, 'File System', fileSystem)]);
  return { id, bucket, folders };
}

const BucketRow = Bucket.extend({ id: z.int() });

/** The files in which Chrome lists its buckets. */
export const bucketListFiles = (profile: string) =>
  dataFilesUnder(join(profile, ORIGINS_DATABASE), 'origins/', databaseFiles(profile, QUOTA_DATABASE));

let cache: { stamp: string | undefined; buckets: LocalBucket[] | undefined } | undefined;

/** Every bucket that Chrome knows. Undefined if it has no list of them, which does not mean that they were deleted. */
export function readBuckets(profile: string, newFolder: () => string, pause: Pause): LocalBucket[] | undefined {
  const list = () => bucketListFiles(profile);
  const stamp = stampOfAll(list().values());
  if (stamp && stamp === cache?.stamp) return cache.buckets;
  const copy = newFolder();
  if (!snapshot(list, new Copies(copy), pause).has(QUOTA_DATABASE)) return undefined;
  const fileSystems = readEntries(join(copy, 'origins'), (_, value) => value.toString());
  const rows = withDatabaseCopy(join(copy, QUOTA_DATABASE), (db) => {
    if (!hasTable(db, 'buckets')) return undefined;
    const columns =
      'id, storage_key AS storageKey, name, CAST(expiration AS TEXT) AS expiration, quota, persistent, durability';
    return BucketRow.array().parse(db.prepare(`SELECT ${columns} FROM buckets`).all());
  });
  cache = { stamp, buckets: rows?.map(({ id, ...bucket }) => locateBucket(profile, id, bucket, fileSystems)) };
  return cache.buckets;
}

/** The files of some buckets, each named `<bucket ID>/<path in the bucket>`. */
export function listBucketFiles(buckets: readonly LocalBucket[]): Listing {
  const listing: Listing = new Map();
  for (const { id, folders } of buckets) {
    for (const [prefix, folder] of folders) dataFilesUnder(folder, `${id}/${prefix}`, listing);
  }
  return listing;
}
