import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const FOLDER = /^(https?)_(.+)_(\d+)(?:\.indexeddb\.leveldb)?$/;

/** The first-party storage keys whose IndexedDB files have been written since a time. */
export function databasesWrittenSince(userDataDir: string, since: number): string[] {
  const root = join(userDataDir, 'Default', 'IndexedDB');
  const isNewer = (path: string) => (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) >= since;
  return (existsSync(root) ? readdirSync(root) : []).flatMap((name) => {
    const [, scheme, host, port] = FOLDER.exec(name) ?? [];
    const isWritten = scheme && readdirSync(join(root, name)).some((file) => isNewer(join(root, name, file)));
    return isWritten ? [`${scheme}://${host}${port === '0' ? '' : `:${port}`}/`] : [];
  });
}
