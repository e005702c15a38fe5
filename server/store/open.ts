import { join } from 'node:path';
import type { Config } from '../config.ts';
import { type ChunkStore, FolderChunkStore } from '../saves/chunk-store.ts';
import type { Engine } from './engine.ts';

/** Where everything lies, still sealed. Opening it needs no key. */
export interface Storage {
  engine: Engine;
  chunks: ChunkStore;
}

/** Only the drivers in use are loaded. */
export async function openStorage({ databaseUrl, dataDir, s3 }: Config): Promise<Storage> {
  const chunks = s3
    ? new (await import('../saves/s3-chunk-store.ts')).S3ChunkStore(s3)
    : new FolderChunkStore(join(dataDir, 'chunks'));
  const engine = databaseUrl
    ? await (await import('./postgres.ts')).PostgresEngine.open(databaseUrl)
    : new (await import('./sqlite.ts')).SqliteEngine(dataDir);
  return { engine, chunks };
}
