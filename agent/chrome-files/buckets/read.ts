import { join } from 'node:path';
import * as z from 'zod';
import { parseStorageKey } from '../../../shared/model/storage-key.ts';
import { Bucket, DEFAULT_BUCKET } from '../../../shared/protocol/saves.ts';
import { databaseFiles, dataFilesUnder, stampOfAll } from '../../util/files.ts';
import { liveEntries } from '../leveldb/entries.ts';
import { Copies } from '../snapshot/copies.ts';
import type { Pause } from '../snapshot/pause.ts';
import { type Listing, snapshot } from '../snapshot/snapshot.ts';
import { hasTable, withCopy } from '../sqlite/database.ts';

export const QUOTA_DATABASE = 'WebStorage/QuotaManager';
export const ORIGINS_DATABASE = 'File System/Origins';

/**
 * A bucket in this Chrome's folder. Saves name its files as Chrome does under `WebStorage/<id>`; `folders` says where
 * each such prefix really is.
 */
export interface LocalBucket {
  id: number;
  bucket: Bucket;
  folders: [prefix: string, folder: string][];
}

/** An origin's own default bucket is older than buckets, and lies in folders named after the origin. */
export function originFolderName({ storageKey, name }: Bucket): string | undefined {
  const place = parseStorageKey(storageKey);
  if (!place || name !== DEFAULT_BUCKET || place.topLevelSite || place.crossSiteAncestor) return undefined;
  const { protocol, hostname, port } = new URL(place.origin);
  return `${protocol.slice(0, -1)}_${hostname.replaceAll(':', '_')}_${port || 0}`;
}

/** `fileSystems` holds the entries of the Origins database. */
export function locate(profile: string, id: number, bucket: Bucket, fileSystems: Map<string, string>): LocalBucket {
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

export const bucketListFiles = (profile: string) =>
  dataFilesUnder(join(profile, ORIGINS_DATABASE), 'origins/', databaseFiles(profile, QUOTA_DATABASE));

let lastRead: { stamp: string | undefined; buckets: LocalBucket[] | undefined } | undefined;

/** Every bucket that Chrome knows. Undefined if it has no list of them, which says nothing about what was deleted. */
export function readBuckets(profile: string, newFolder: () => string, pause: Pause): LocalBucket[] | undefined {
  const list = () => bucketListFiles(profile);
  const stamp = stampOfAll(list().values());
  if (stamp && stamp === lastRead?.stamp) return lastRead.buckets;
  const copy = newFolder();
  if (!snapshot(list, new Copies(copy), pause).has(QUOTA_DATABASE)) return undefined;
  const fileSystems = liveEntries(join(copy, 'origins'), (_, value) => value.toString());
  const rows = withCopy(join(copy, QUOTA_DATABASE), (db) => {
    if (!hasTable(db, 'buckets')) return undefined;
    const columns =
      'id, storage_key AS storageKey, name, CAST(expiration AS TEXT) AS expiration, quota, persistent, durability';
    return BucketRow.array().parse(db.prepare(`SELECT ${columns} FROM buckets`).all());
  });
  lastRead = { stamp, buckets: rows?.map(({ id, ...bucket }) => locate(profile, id, bucket, fileSystems)) };
  return lastRead.buckets;
}

/** The files of some buckets, each named `<bucket ID>/<path in the bucket>`. */
export function listBuckets(buckets: readonly LocalBucket[]): Listing {
  const listing: Listing = new Map();
  for (const { id, folders } of buckets) {
    for (const [prefix, folder] of folders) dataFilesUnder(folder, `${id}/${prefix}`, listing);
  }
  return listing;
}
