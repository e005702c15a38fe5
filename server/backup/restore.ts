import { accessSync } from 'node:fs';
import { BackupFile, profileIdsIn } from '../store/backup-file.ts';
import { checkReadable, storedFormat } from '../store/migrate.ts';
import type { Storage } from '../store/open.ts';
import { findMasterKey, type KeySource, SERVICE_KEY } from '../store/tables/keyring.ts';
import { UserTable } from '../store/tables/users.ts';
import { backUp } from './backup.ts';

const SAFE_NAME = /^[\w-]+$/;

/**
 * Replaces the store with a backup, after checking the file's integrity and the master key. Existing data is backed up
 * first, to the path that this returns. An interrupted restore can be run again.
 */
export async function restore(storage: Storage, key: KeySource, path: string): Promise<string | undefined> {
  const { engine, chunks } = storage;
  accessSync(path);
  const backupFile = BackupFile.open(path);
  if (!backupFile) throw new Error(`${path} is damaged or is not an amp-profile backup; use another.`);
  try {
    await engine.lockOutServers();
    checkReadable(await backupFile.version());
    await findMasterKey(
      key,
      (await backupFile.keys()).find(({ id }) => id === SERVICE_KEY)?.wrapped ?? Buffer.alloc(0),
    );

    const hasData = (await storedFormat(engine)) > 0 && !(await new UserTable(engine.db).isEmpty());
    const replaced = hasData ? `${path}.replaced-${Date.now()}` : undefined;
    const earlierProfiles = hasData ? await profileIdsIn(engine.db) : [];
    if (replaced) await backUp(storage, replaced);

    for (const chunk of await backupFile.listedChunks()) {
      // The ID and the name come from the backup file and become a path, so check them.
      const bytes = SAFE_NAME.test(chunk.profileId + chunk.name) && (await backupFile.chunk(chunk));
      if (bytes) await chunks.put(chunk.profileId, chunk.name, bytes);
    }
    await backupFile.restoreIntoStore(engine);
    const kept = new Set(await profileIdsIn(engine.db));
    for (const id of earlierProfiles) if (!kept.has(id)) await chunks.erase(id);
    await engine.scrub();
    return replaced;
  } finally {
    backupFile.close();
  }
}
