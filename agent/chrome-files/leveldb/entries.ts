import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { readLog, readManifest, readTable, type Visit } from './format.ts';

/**
 * Maps the newest value of each key in a LevelDB through `summarise`. The result's keys are latin1. No LevelDB library
 * opens IndexedDB's stores, since only Chrome has their comparator. The folder must not change during the call.
 */
export function readEntries<T>(
  folder: string,
  summarise: (key: Buffer, value: Buffer) => T | undefined,
): Map<string, T> {
  const newest = new Map<string, { sequence: number; summary: T | undefined }>();
  const visit: Visit = (key, value, sequence) => {
    const name = key.toString('latin1');
    if ((newest.get(name)?.sequence ?? -1) > sequence) return;
    newest.set(name, { sequence, summary: value ? summarise(key, value) : undefined });
  };
  const names = existsSync(folder) ? readdirSync(folder) : [];
  // Chrome is still creating the store.
  if (!names.some((name) => /\.(?:log|ldb)$/.test(name))) return new Map();
  const read = (name: string) => readFileSync(join(folder, basename(name)));
  const { tables, firstLog } = readManifest(read(read('CURRENT').toString().trim()));
  for (const table of tables) readTable(read(`${String(table).padStart(6, '0')}.ldb`), visit);
  for (const name of names)
    if (name.endsWith('.log') && Number.parseInt(name, 10) >= firstLog) readLog(read(name), visit);
  const live = new Map<string, T>();
  for (const [name, { summary }] of newest) if (summary !== undefined) live.set(name, summary);
  return live;
}
