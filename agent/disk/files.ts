import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessGone } from '../failure.ts';
import { writeJsonFile } from './json-file.ts';

/** Chrome adds and removes files while we look. */
function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    return unlessGone(error);
  }
}

export const readText = (path: string) => unlessMissing(() => readFileSync(path, 'utf8'));

export const entriesOf = (folder: string) => unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [];

export function writeJson(path: string, value: unknown): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeJsonFile(path, value);
}

export interface FileState {
  path: string;
  size: number;
  /** Changes with every write, unless the file is `fresh`. */
  stamp: string;
  /** Written within the file system's current tick, so that a further write might leave the stamp as it is. */
  fresh: boolean;
}

export const TICK_MS = 12;

export function stateOf(path: string): FileState | undefined {
  const now = Date.now();
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  const { ino, size, mtimeMs } = stats;
  return { path, size, stamp: `${ino} ${size} ${mtimeMs}`, fresh: Math.abs(now - mtimeMs) < TICK_MS };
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
