import { join } from 'node:path';
import type { Config } from '../config/config.ts';
import { type ChunkStore, FolderChunkStore } from './chunks/chunk-store.ts';
import type { Engine } from './engines/engine.ts';

/** The database and the chunk store, with no decryption. Opening them needs no key. */
export interface Storage {
  engine: Engine;
  chunks: ChunkStore;
}

/** Only the drivers in use are loaded. */
export async function openStorage({ databaseUrl, dataDir, s3 }: Config): Promise<Storage> {
  const chunks = s3
    ? new (await import('./chunks/s3-chunk-store.ts')).S3ChunkStore(s3)
    : new FolderChunkStore(join(dataDir, 'chunks'));
  const engine = databaseUrl
    ? await (await import('./engines/postgres.ts')).PostgresEngine.open(databaseUrl)
    : new (await import('./engines/sqlite.ts')).SqliteEngine(dataDir);
  return { engine, chunks };
}
