import * as z from 'zod';
import { unitKey } from '../merge/units.ts';
import { keyOf } from '../model/item.ts';
import { addJsonCookies, looksLikeCookie } from './cookie-json.ts';
import { isCookiesTxt, readCookiesTxt } from './cookies-txt.ts';
import { assertImportable, type Imported, MAX_TEXT_IMPORT_BYTES, UnreadableFile } from './imported.ts';
import { findHeader, readPasswordCsv } from './password-csv.ts';
import { readState, StateFile } from './playwright.ts';
import { SiteFilter } from './site-filter.ts';

/** Enough to tell the formats apart, so that a large file of another kind is refused at once. */
const START_LENGTH = 64 * 1024;
const FORMATS = 'Playwright or agent-browser state, cookies.txt, cookie JSON or a password CSV';
const Encrypted = z.union([
  z.object({ encrypted: z.literal(true) }),
  z.object({ version: z.number(), data: z.string() }),
]);

/** Recognises a file's format and reads it. With `sites`, only what belongs to those is kept. */
export function readImport(
  bytes: Uint8Array,
  { sites = [], now }: { sites?: readonly string[]; now: number },
): Imported {
  assertImportable(bytes.length);
  const imported = read(textOf(bytes), now);
  const filter = new SiteFilter(sites);
  const select = <T>(all: T[], noun: string, isWanted: (each: T) => boolean, key: (each: T) => string) => {
    const wanted = all.filter(isWanted);
    const distinct = [...new Map(wanted.map((each) => [key(each), each])).values()];
    const skip = (count: number, reason: string) =>
      count > 0 && imported.skipped.push({ what: `${noun} (${count})`, reason });
    skip(all.length - wanted.length, 'they belong to other sites than the chosen ones');
    skip(wanted.length - distinct.length, 'each stands again later in the file');
    return distinct;
  };
  const items = select(imported.items, 'cookies and entries', filter.includes, keyOf);
  return {
    ...imported,
    items,
    sharedDomains: filter.sharedDomainsIn(items),
    passwords: select(imported.passwords, 'passwords', ({ realm }) => filter.includesUrl(realm), unitKey),
  };
}

function textOf(bytes: Uint8Array): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UnreadableFile(
      'The file is not UTF-8 text, so it is encrypted, packed or in another encoding; export it again as plain UTF-8.',
    );
  }
}

function read(text: string, now: number): Imported {
  const start = text.slice(0, START_LENGTH);
  if (/^\s*(?:\{|\[\s*[{\]])/.test(start)) return readJson(parseJson(text), now);
  const header = findHeader(start);
  if (!header && !isCookiesTxt(start)) {
    const found =
      text.trim() === '' ? 'is empty' : 'has neither cookies nor a header with an address, a user name and a password';
    throw new UnreadableFile(`The file ${found}; import ${FORMATS}.`);
  }
  assertImportable(text.length, MAX_TEXT_IMPORT_BYTES);
  return header ? readPasswordCsv(text, header) : readCookiesTxt(text, now);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the file, which holds secrets, so only the position is used.
    const position = /at position (\d+)/.exec(String(error))?.[1];
    const where = position ? ` on line ${text.slice(0, Number(position)).split('\n').length}` : '';
    throw new UnreadableFile(`The file's JSON is broken or cut short${where}; export it again.`);
  }
}

function readJson(json: unknown, now: number): Imported {
  const state = StateFile.safeParse(json).data;
  if (state) return readState(state, now);
  if (Encrypted.safeParse(json).success)
    throw new UnreadableFile('The export is encrypted; export it again without a password or key.');
  const cookies = Array.isArray(json) ? json : [json];
  if (cookies.length > 0 && !cookies.some(looksLikeCookie))
    throw new UnreadableFile(`The file's JSON holds no cookies; import ${FORMATS}.`);
  const imported: Imported = { format: 'cookie-json', items: [], passwords: [], skipped: [] };
  addJsonCookies(imported, cookies, now);
  return imported;
}
