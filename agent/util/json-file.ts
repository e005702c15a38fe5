import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type * as z from 'zod';
import { Failure } from './failure.ts';
import { readText } from './files.ts';

/** Undefined if there is no such file. */
export function readJsonFile<T>(path: string, schema: z.ZodType<T>): T | undefined {
  const text = readText(path);
  if (text === undefined) return undefined;
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new Failure(`${path} is damaged or comes from a newer release; upgrade amp-profile, or delete the file.`);
  }
}

/** Private to the user, and whole or not at all. */
export function writeJsonFile(path: string, value: unknown): void {
  writeFileSync(`${path}.new`, JSON.stringify(value), { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
}

/** The same, in a folder that may not exist yet. */
export function placeJsonFile(path: string, value: unknown): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeJsonFile(path, value);
}
