import { open } from 'node:fs/promises';

export async function syncFile(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}

/** Makes a folder's entries, such as a new or renamed file, survive a crash. */
export const syncFolder = syncFile;
