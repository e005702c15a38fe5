import { open } from 'node:fs/promises';

export async function syncFile(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}

/** Makes the names in a folder survive a crash. */
export const syncFolder = syncFile;
