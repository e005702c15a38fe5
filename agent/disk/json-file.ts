import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import type * as z from 'zod';
import { Failure, unlessGone } from '../failure.ts';

/** Undefined if there is no such file. */
export function readJsonFile<T>(path: string, schema: z.ZodType<T>): T | undefined {
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    return unlessGone(error);
  }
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
