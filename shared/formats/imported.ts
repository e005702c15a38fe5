import type { Item } from '../model/item.ts';
import type { Password } from '../protocol/saves.ts';
import type { Skipped } from '../protocol/transfers.ts';

export interface Imported {
  format: 'playwright' | 'cookie-json' | 'cookies.txt' | 'password-csv';
  items: Item[];
  passwords: Password[];
  skipped: Skipped[];
  /** Parent domains of the chosen hosts, whose cookies were included. */
  sharedDomains?: string[];
}

/** The whole file cannot be imported. The message is one sentence, and never quotes the file's content. */
export class UnreadableFile extends Error {}

export const MAX_IMPORT_BYTES = 256 * 2 ** 20;
/** CSV parses much more slowly than JSON. This limit is enough for 100,000 passwords. */
export const MAX_TEXT_IMPORT_BYTES = 32 * 2 ** 20;

export function assertImportable(bytes: number, limit = MAX_IMPORT_BYTES): void {
  if (bytes > limit)
    throw new UnreadableFile(`The file is larger than ${limit / 2 ** 20} MiB; split it, or export fewer sites.`);
}
