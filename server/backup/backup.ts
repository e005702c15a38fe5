import { closeSync, openSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { MAX_CHUNK_BYTES } from '../../shared/protocol/saves.ts';
import { SEAL_BYTES } from '../crypto/bulk-key.ts';
import { BackupFile } from '../store/backup-file.ts';
import { checkReadable, storedFormat } from '../store/migrate.ts';
import type { Storage } from '../store/open.ts';
import { syncFile, syncFolder } from '../util/fsync.ts';

/** A running server can delete a chunk after the tables are copied and before the chunks are, so try again. */
const ATTEMPTS = 3;

/** Writes the backup file atomically. Returns how many chunks are in the database but missing from the chunk store. */
export async function backUp(storage: Storage, path: string): Promise<number> {
  const version = await storedFormat(storage.engine);
  checkReadable(version);
  if (version === 0) throw new Error('There is no data to back up; check AMP_PROFILE_DATA_DIR and DATABASE_URL.');
  const tempPath = `${path}.${process.pid}.partial`;
  try {
    let missing = await write(storage, tempPath);
    for (let attempt = 1; missing !== 0 && attempt < ATTEMPTS; attempt++) missing = await write(storage, tempPath);
    if (missing === undefined)
      throw new Error('A profile has lost its key, so no backup is whole; delete that profile first.');
    await syncFile(tempPath);
    renameSync(tempPath, path);
    await syncFolder(dirname(path));
    return missing;
  } finally {
    rmSync(tempPath, { force: true });
  }
}

/** Returns the number of missing chunks, or undefined if a profile's key is missing. */
async function write({ engine, chunks }: Storage, path: string): Promise<number | undefined> {
  closeSync(openSync(path, 'w', 0o600));
  const backupFile = BackupFile.create(path);
  try {
    if (!(await backupFile.copyFromStore(engine))) return undefined;
    let missing = 0;
    for (const chunk of await backupFile.listedChunks()) {
      const bytes = await chunks.get(chunk.profileId, chunk.name, MAX_CHUNK_BYTES + SEAL_BYTES);
      bytes ? await backupFile.putChunk(chunk, bytes) : missing++;
    }
    return missing;
  } finally {
    backupFile.close();
  }
}
