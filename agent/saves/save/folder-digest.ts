import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { readPermissions } from '../../chrome-files/collections/permissions.ts';
import { databaseFiles, dataFilesUnder, type FileState, statFile } from '../../chrome-files/snapshot/listing.ts';
import { entriesOf, readText } from '../../util/files.ts';
import type { SaveSetup } from '../state/setup.ts';

const EMPTY_LOGIN_DATA_BYTES = 128 * 1024;

/** Each folder that holds the site data of one origin or bucket, with its files. */
export function* siteFiles(chromeFolder: string): Generator<[folder: string, files: FileState[]]> {
  for (const parent of ['IndexedDB', 'WebStorage', 'File System'].map((name) => join(chromeFolder, 'Default', name))) {
    for (const entry of entriesOf(parent)) {
      const folder = join(parent, entry.name);
      if (entry.isDirectory()) yield [folder, [...dataFilesUnder(folder).values()]];
    }
  }
}

/** Chrome makes an empty password file at its first start. Each encrypted password starts with `v10`. */
const mayHoldPassword = ({ path, size }: FileState) =>
  size > EMPTY_LOGIN_DATA_BYTES || !!readText(path)?.includes('v10');

/** A hash that stays the same while no file that a save reads is written, so that an idle orb starts no worker. */
export async function folderDigest({ chromeFolder, neverSync }: SaveSetup, { isBeforeFirstStart = false } = {}) {
  const profile = join(chromeFolder, 'Default');
  // When an exclusion ends, the same files have more to save.
  const hash = createHash('sha256').update(JSON.stringify(neverSync));
  const add = (files: (FileState | undefined)[]) => {
    // A racy stamp may hide a write, so it must match no later digest.
    for (const file of files)
      if (file) hash.update(`${file.path} ${file.racyForMs > 0 && !isBeforeFirstStart ? Math.random() : file.stamp}\n`);
  };
  for (const [folder, files] of siteFiles(chromeFolder)) {
    hash.update(folder);
    add(files);
    // This runs in the agent, so let live sync have a turn.
    await setImmediate();
  }
  const logins = [...databaseFiles(profile, 'Login Data').values()];
  add([...(logins.some(mayHoldPassword) ? logins : []), statFile(join(profile, 'Bookmarks'))]);
  try {
    // Every visit rewrites the preferences file, so only the permissions in it count.
    hash.update(JSON.stringify(readPermissions(profile) ?? []));
  } catch {
    // The worker meets the same error, and reports it.
    hash.update('unreadable');
  }
  return hash.digest('base64url');
}
