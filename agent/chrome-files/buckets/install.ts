import { mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DEFAULT_BUCKET, type SiteData } from '../../../shared/protocol/saves.ts';
import { removeAll } from '../../util/files.ts';
import { chromeTimeNow } from '../chrome-time.ts';
import { type DatabaseLayout, modifyDatabase } from '../sqlite/database.ts';
import { type LocalBucket, locateBucket, ORIGINS_DATABASE, originFolderName, QUOTA_DATABASE } from './read.ts';

const QUOTA_LAYOUT: DatabaseLayout = {
  meta: { version: 11, last_compatible_version: 11, IsBucketsBootstrapped: 1 },
  tables: `
    CREATE TABLE buckets (
      id INTEGER PRIMARY KEY AUTOINCREMENT, storage_key TEXT NOT NULL, host TEXT NOT NULL, name TEXT NOT NULL,
      use_count INTEGER NOT NULL, last_accessed INTEGER NOT NULL, last_modified INTEGER NOT NULL,
      expiration INTEGER NOT NULL, quota INTEGER NOT NULL, persistent INTEGER NOT NULL, durability INTEGER NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX buckets_by_storage_key ON buckets (storage_key, name);
    CREATE INDEX buckets_by_host ON buckets (host);`,
};

export function emptyBuckets(buckets: readonly LocalBucket[]): void {
  for (const { folders } of buckets) for (const [, folder] of folders) removeAll(folder);
}

/** Removes these buckets from a stopped Chrome's folder. A default bucket stays listed, and keeps its caches. */
export function removeBuckets(profile: string, buckets: readonly LocalBucket[]): void {
  emptyBuckets(buckets);
  const named = buckets.filter(({ bucket }) => bucket.name !== DEFAULT_BUCKET);
  if (named.length === 0) return;
  modifyDatabase(join(profile, QUOTA_DATABASE), QUOTA_LAYOUT, (db) => {
    for (const { id } of named) {
      removeAll(join(profile, 'WebStorage', String(id)));
      db.prepare('DELETE FROM buckets WHERE id = ?').run(id);
    }
  });
}

/** Adds these buckets to a stopped Chrome's list. Chrome would give the ID of an unlisted bucket to another site. */
export async function registerBuckets(profile: string, wanted: SiteData['buckets']): Promise<LocalBucket[]> {
  if (wanted.length === 0) return [];
  const withFiles = wanted.filter(({ stores }) => stores.some(({ format }) => format === 'files'));
  const origins = withFiles.flatMap((bucket) => originFolderName(bucket) ?? []);
  const fileSystems = origins.length > 0 ? await registerFileSystems(profile, origins) : new Map();
  return modifyDatabase(join(profile, QUOTA_DATABASE), QUOTA_LAYOUT, (db) => {
    const upsert = db.prepare<unknown[], number>(`
      INSERT INTO buckets (storage_key, host, name, use_count, last_accessed, last_modified, expiration, quota, persistent, durability)
      VALUES (:storageKey, :host, :name, 1, :now, :now, :expiration, :quota, :persistent, :durability)
      ON CONFLICT (storage_key, name) DO UPDATE SET last_modified = :now RETURNING id`);
    return wanted.map(({ stores: _, ...bucket }) => {
      const host = new URL(bucket.storageKey).hostname;
      const id = upsert.pluck().get({ ...bucket, host, now: chromeTimeNow(), expiration: BigInt(bucket.expiration) });
      return locateBucket(profile, Number(id), bucket, fileSystems);
    });
  });
}

/** Gives each origin a numbered folder under `File System`, as Chrome would. */
async function registerFileSystems(profile: string, origins: string[]): Promise<Map<string, string>> {
  const { ClassicLevel } = await import('classic-level');
  const db = new ClassicLevel(join(profile, ORIGINS_DATABASE));
  try {
    const entries = new Map(await db.iterator().all());
    let last = Number(entries.get('LAST_PATH') ?? -1);
    for (const origin of origins) {
      if (!entries.has(`ORIGIN:${origin}`)) entries.set(`ORIGIN:${origin}`, String(++last).padStart(3, '0'));
    }
    entries.set('LAST_PATH', String(last));
    await db.batch(
      [...entries].map(([key, value]) => ({ type: 'put', key, value })),
      { sync: true },
    );
    return entries;
  } finally {
    await db.close();
  }
}

/** Moves finished files to their paths in a bucket. */
export function moveIntoBucket({ folders }: LocalBucket, files: readonly { path: string; from: string }[]): void {
  const moves = files.map(({ path, from }) => {
    const [prefix, folder] = folders.find(([each]) => path.startsWith(each)) ?? [];
    if (!prefix || !folder) throw new Error('a saved file has no place in its bucket');
    return { from, to: join(folder, path.slice(prefix.length)) };
  });
  for (const folder of new Set(moves.map(({ to }) => dirname(to)))) mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const { from, to } of moves) renameSync(from, to);
}
