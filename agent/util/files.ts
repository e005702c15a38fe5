import { closeSync, openSync, readdirSync, readFileSync, statSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { unlessGone } from './failure.ts';

/** Chrome adds and removes files while we look. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    return unlessGone(error);
  }
}

export const readText = (path: string) => unlessMissing(() => readFileSync(path, 'utf8'));

export const entriesOf = (folder: string) => unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [];

export function withFile<T>(path: string, flags: string | number, use: (descriptor: number) => T): T {
  const descriptor = openSync(path, flags, 0o600);
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** On a disk that is nearly full a write stops short, and only the next one says why. */
export function writeAll(descriptor: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; )
    done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
}

export interface FileState {
  path: string;
  size: number;
  /** Changes with every write, unless the file is fresh. */
  stamp: string;
  /** What is left of the file system's tick in which it was written, during which a write may leave the stamp as it is. */
  freshForMs: number;
}

const TICK_MS = 12;

export function stateOf(path: string): FileState | undefined {
  const now = Date.now();
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  const { ino, size, mtimeMs } = stats;
  return {
    path,
    size,
    stamp: `${ino} ${size} ${mtimeMs}`,
    freshForMs: Math.max(0, Math.ceil(TICK_MS - Math.abs(now - mtimeMs))),
  };
}

/** The same for as long as none of these files is written. Undefined while one of them is fresh. */
export function stampOfAll(files: Iterable<FileState>): string | undefined {
  const all = [...files];
  return all.some(({ freshForMs }) => freshForMs > 0) ? undefined : String(all.map((file) => [file.path, file.stamp]));
}

/** Locks, diagnostics, usage counters and caches: Chrome makes them again. */
const DISPOSABLE = /^(?:LOCK|LOG|LOG\.old|CacheStorage|BackgroundFetch|\..*|.*-shm|.*\.(?:db)?tmp)$/;

/** The files under a folder that hold data, by their path from it. */
export function dataFilesUnder(folder: string, prefix = '', found = new Map<string, FileState>()) {
  for (const entry of entriesOf(folder)) {
    if (DISPOSABLE.test(entry.name)) continue;
    const path = join(folder, entry.name);
    if (entry.isDirectory()) dataFilesUnder(path, `${prefix}${entry.name}/`, found);
    const state = entry.isFile() && stateOf(path);
    if (state) found.set(prefix + entry.name, state);
  }
  return found;
}

/** A SQLite file with the journal that belongs to it. */
export function databaseFiles(folder: string, name: string): Map<string, FileState> {
  const names = [name, `${name}-journal`, `${name}-wal`];
  return new Map(
    names.flatMap((each) => [stateOf(join(folder, each))].flatMap((s) => (s ? [[each, s] as const] : []))),
  );
}
