import { cp, mkdir, readdir, rm } from 'node:fs/promises';
import { ClassicLevel } from 'classic-level';
import type { LocalStorageEntry } from '../../../shared/model/item.ts';
import type { NeverSync } from '../../../shared/model/never-sync.ts';
import {
  decodeKey,
  decodeText,
  encodeKey,
  encodeText,
  encodeUsage,
  localStorageFolder,
  localStorageSqliteFiles,
} from './format.ts';

async function open(folder: string): Promise<ClassicLevel<Buffer, Buffer>> {
  await mkdir(folder, { recursive: true });
  const database = new ClassicLevel<Buffer, Buffer>(folder, { keyEncoding: 'buffer', valueEncoding: 'buffer' });
  await database.open();
  return database;
}

/** Makes a stopped Chrome's local storage hold exactly these entries, and keeps what it has of excluded hosts. */
export async function seedLocalStorage(
  userDataDir: string,
  entries: readonly LocalStorageEntry[],
  neverSync: NeverSync,
): Promise<void> {
  // Chrome may prefer an older SQLite copy of its local storage, which could hold signed-out tokens (M7).
  for (const file of localStorageSqliteFiles(userDataDir)) await rm(file, { force: true });
  const folder = localStorageFolder(userDataDir);
  const database = await open(folder).catch(async () => {
    // Chrome too starts afresh on a store that it cannot open.
    await rm(folder, { recursive: true, force: true });
    return open(folder);
  });
  try {
    const batch = database.batch().put(Buffer.from('VERSION'), Buffer.from('1'));
    for (const key of await database.keys().all()) {
      const decoded = decodeKey(key);
      if (decoded && !neverSync.excludesStorageKey(decoded.storageKey)) batch.del(key);
    }
    const sizes = new Map<string, number>();
    for (const { storageKey, name, value } of entries) {
      batch.put(encodeKey(storageKey, name), encodeText(value));
      sizes.set(storageKey, (sizes.get(storageKey) ?? 0) + name.length + value.length);
    }
    for (const [storageKey, size] of sizes) {
      const { key, value } = encodeUsage(storageKey, size);
      batch.put(key, value);
    }
    await batch.write();
  } finally {
    await database.close();
  }
}

const COPY_ATTEMPTS = 5;

/** What a running Chrome has flushed so far. Chrome locks its store, so this reads a copy. */
export async function readLocalStorage(userDataDir: string): Promise<LocalStorageEntry[]> {
  const folder = localStorageFolder(userDataDir);
  const copy = `${userDataDir}-local-storage`;
  for (let attempt = 1; ; attempt++) {
    try {
      const files = String(await readdir(folder));
      await cp(folder, copy, { recursive: true });
      if (files !== String(await readdir(folder)))
        throw new Error('Chrome compacted its local storage during every copy.');
      const database = await open(copy);
      const rows = await database
        .iterator()
        .all()
        .finally(() => database.close());
      return rows.flatMap(([key, value]): LocalStorageEntry[] => {
        const decoded = decodeKey(key);
        return decoded ? [{ kind: 'entry', ...decoded, value: decodeText(value) }] : [];
      });
    } catch (error) {
      if (attempt === COPY_ATTEMPTS) throw error;
    } finally {
      await rm(copy, { recursive: true, force: true });
    }
  }
}
