import { createHash } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { readPermissions } from '../../chrome-files/collections/permissions.ts';
import { databaseFiles, dataFilesUnder, entriesOf, type FileState, readText, stateOf } from '../../util/files.ts';
import type { SaveSetup } from '../worker/messages.ts';

/** The folders that hold site data, each of one origin or bucket. */
export const siteFolders = (profile: string) =>
  ['IndexedDB', 'WebStorage', 'File System'].flatMap((parent) =>
    entriesOf(join(profile, parent)).flatMap((entry) => (entry.isDirectory() ? join(profile, parent, entry.name) : [])),
  );

const EMPTY_LOGIN_DATA_BYTES = 128 * 1024;

/** Every Chrome makes the file at its first start. Each password in it starts with its cipher's tag. */
const mayHoldPassword = ({ path, size }: FileState) =>
  size > EMPTY_LOGIN_DATA_BYTES || !!readText(path)?.includes('v10');

/**
 * Stays the same while no file that a save reads is written, so that an idle orb starts no worker. Preferences count by
 * their permissions alone, since every visit rewrites that file. A folder is at rest before its first Chrome starts.
 */
export async function folderDigest({ chromeFolder, neverSync }: SaveSetup, { isAtRest = false } = {}): Promise<string> {
  const profile = join(chromeFolder, 'Default');
  // A host that is no longer excluded has something to save in the same files.
  const hash = createHash('sha256').update(JSON.stringify(neverSync));
  const add = (files: Iterable<FileState | undefined>) => {
    for (const file of files)
      if (file) hash.update(`${file.path} ${file.freshForMs > 0 && !isAtRest ? Math.random() : file.stamp}\n`);
  };
  for (const folder of siteFolders(profile)) {
    hash.update(folder);
    add(dataFilesUnder(folder).values());
    // Live sync goes on between two sites.
    await setImmediate();
  }
  const logins = [...databaseFiles(profile, 'Login Data').values()];
  add([...(logins.some(mayHoldPassword) ? logins : []), stateOf(join(profile, 'Bookmarks'))]);
  try {
    hash.update(JSON.stringify(readPermissions(profile) ?? []));
  } catch {
    // The worker meets the same fault, and reports it.
    hash.update('unreadable');
  }
  return hash.digest('base64url');
}

// The digest of the folder when it last held nothing unsaved. It needs no wait for the disk: a torn one matches nothing.

const savedDigestPath = ({ stateFolder }: SaveSetup) => join(stateFolder, 'digest');

export const savedDigest = (setup: SaveSetup) => readText(savedDigestPath(setup));

export const noteSavedDigest = (setup: SaveSetup, digest: string) =>
  writeFileSync(savedDigestPath(setup), digest, { mode: 0o600 });

export const forgetSavedDigest = (setup: SaveSetup) => rmSync(savedDigestPath(setup), { force: true });
