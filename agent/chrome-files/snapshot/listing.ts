import { statSync } from 'node:fs';
import { join } from 'node:path';
import { entriesOf } from '../../util/files.ts';

export interface FileState {
  path: string;
  size: number;
  /** The inode, size and modification time. It changes with every write, unless it is racy. */
  stamp: string;
  /** File times advance in ticks. Until the tick of the last write is over, another write may leave the stamp as it is. */
  racyForMs: number;
}

/** Files by their names in a snapshot. */
export type Listing = Map<string, FileState>;

const TICK_MS = 12;

export function statFile(path: string): FileState | undefined {
  const now = Date.now();
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  const { ino, size, mtimeMs } = stats;
  return {
    path,
    size,
    stamp: `${ino} ${size} ${mtimeMs}`,
    racyForMs: Math.max(0, Math.ceil(TICK_MS - Math.abs(now - mtimeMs))),
  };
}

/** One stamp for several files. Undefined while one of theirs is racy. */
export function stampOfAll(files: Iterable<FileState>): string | undefined {
  const all = [...files];
  return all.some(({ racyForMs }) => racyForMs > 0) ? undefined : String(all.map((file) => [file.path, file.stamp]));
}

/** Locks, diagnostics, usage counters and caches, which Chrome recreates. */
const DISPOSABLE = /^(?:LOCK|LOG|LOG\.old|CacheStorage|BackgroundFetch|\..*|.*-shm|.*\.(?:db)?tmp)$/;

/** The files under a folder that hold data, by their path from it. */
export function dataFilesUnder(folder: string, prefix = '', found: Listing = new Map()): Listing {
  for (const entry of entriesOf(folder)) {
    if (DISPOSABLE.test(entry.name)) continue;
    const path = join(folder, entry.name);
    if (entry.isDirectory()) dataFilesUnder(path, `${prefix}${entry.name}/`, found);
    const state = entry.isFile() && statFile(path);
    if (state) found.set(prefix + entry.name, state);
  }
  return found;
}

/** A SQLite file with its journal or write-ahead log. */
export function databaseFiles(folder: string, name: string): Listing {
  const listing: Listing = new Map();
  for (const each of [name, `${name}-journal`, `${name}-wal`]) {
    const state = statFile(join(folder, each));
    if (state) listing.set(each, state);
  }
  return listing;
}
