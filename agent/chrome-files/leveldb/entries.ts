import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { readLog, readManifest, readTable, type Visit } from './format.ts';

/**
 * What `summarise` makes of each live entry of a LevelDB, by its key in latin1. IndexedDB sorts with a comparator that
 * only Chrome has, so no LevelDB library opens it; this needs no order. The folder must not change meanwhile.
 */
export function liveEntries<T>(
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
  // Chrome has only begun to make it.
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
