import type { Item } from '../model/item.ts';
import { isRecordMark } from '../model/record.ts';
import type { Skipped } from '../protocol/transfers.ts';
import { addCookie, expiryInSeconds } from './cookie-rules.ts';
import type { Imported } from './imported.ts';

const HEADER = '# Netscape HTTP Cookie File';
const HTTP_ONLY = /^#HttpOnly_/i;
const TABBED =
  /^([^\t]+)\t *(true|false) *\t([^\t]*)\t *(true|false) *\t *(-?\d+(?:\.\d+)?|) *\t([^\t]*)(?:\t([^\t]*))?\t*$/i;
/** Copying from a terminal turns tabs into spaces. */
const SPACED = /^([^\s]+) +(true|false) +([^\s]+) +(true|false) +(-?\d+(?:\.\d+)?) +([^\s]+)(?: +([^\t]*))?$/i;

/** Some writers leave runs of NUL bytes between lines. */
const linesOf = (text: string) => text.split(/\r\n?|\n/).map((line) => line.replace(/^[\0 ]+/, ''));
const fieldsOf = (line: string) => (line.includes('\t') ? TABBED : SPACED).exec(line.replace(HTTP_ONLY, ''));

/** A spreadsheet wraps a value that holds quotes in another pair, and doubles them. A site's own quotes are single. */
function withoutSpreadsheetQuotes(value: string): string {
  const inner = /^"(.*"".*)"$/.exec(value)?.[1];
  return inner && !inner.replaceAll('""', '').includes('"') ? inner.replaceAll('""', '"') : value;
}

/** No field can begin or end in a space, so one there is an editor's padding. */
function cookieOf(fields: RegExpExecArray) {
  const [, host = '', subdomains = '', path = '', secure = '', expiry, name = '', value = ''] = fields.map((field) =>
    field?.trim(),
  );
  return {
    name,
    value: withoutSpreadsheetQuotes(value),
    // Exporters mark a domain cookie with either the flag or a leading dot, so both are accepted.
    domain: /true/i.test(subdomains) ? host.replace(/^\.?/, '.') : host,
    path,
    expires: expiryInSeconds(Number(expiry)),
    secure: /true/i.test(secure),
  };
}

export function isCookiesTxt(start: string): boolean {
  return /^# (?:Netscape )?HTTP Cookie File/im.test(start) || linesOf(start).some(fieldsOf);
}

export function readCookiesTxt(text: string, now: number): Imported {
  const imported: Imported = { format: 'cookies.txt', items: [], passwords: [], skipped: [] };
  for (const [index, line] of linesOf(text).entries()) {
    const httpOnly = HTTP_ONLY.test(line);
    if (line.trim() === '' || (line.startsWith('#') && !httpOnly)) continue;
    const place = `line ${index + 1}`;
    const fields = fieldsOf(line);
    if (fields) addCookie(imported, { ...cookieOf(fields), httpOnly }, place, now);
    else imported.skipped.push({ what: place, reason: 'it is not the seven fields of a cookie' });
  }
  return imported;
}

export function writeCookiesTxt(items: readonly Item[]): { text: string; skipped: Skipped[] } {
  const lines = [HEADER];
  const skipped: Skipped[] = [];
  const flag = (isSet: boolean) => (isSet ? 'TRUE' : 'FALSE');
  const cookies = items.filter((item) => item.kind === 'cookie');
  for (const { name, value, domain, path, expires = 0, httpOnly, secure, partitionKey } of cookies) {
    const fields = [
      (httpOnly ? '#HttpOnly_' : '') + domain,
      flag(domain.startsWith('.')),
      path,
      flag(secure),
      Math.floor(expires),
      name,
      value,
    ];
    const reason = partitionKey
      ? 'the format has no partitions'
      : /[\t\r\n]/.test(fields.join('')) && 'it holds a tab or a line end';
    if (reason) skipped.push({ what: `cookie ${name} on ${domain}`, reason });
    else lines.push(fields.join('\t'));
  }
  const others = items.filter((item) => !isRecordMark(item)).length - cookies.length;
  if (others > 0) skipped.push({ what: `storage entries (${others})`, reason: 'the format holds only cookies' });
  return { text: `${lines.join('\n')}\n`, skipped };
}
