import { parse } from 'tldts';
import { type Cookie, isExpired } from '../model/item.ts';
import { hostOfUrl } from '../model/site.ts';
import type { Imported } from './imported.ts';

const LAST_SECOND_OF_9999 = 253_402_300_799;
const SECONDS_FROM_1601_TO_1970 = 11_644_473_600;

/** Exporters write seconds, milliseconds, or Chrome's microseconds since 1601. Zero or less is a session cookie. */
export function expiryInSeconds(time: number): number | undefined {
  if (time <= 0) return undefined;
  if (time <= LAST_SECOND_OF_9999) return time;
  return Math.min(time < 1e16 ? time / 1000 : time / 1e6 - SECONDS_FROM_1601_TO_1970, LAST_SECOND_OF_9999);
}

/** Returns a cookie's domain as Chrome stores it. An IP address or a single label cannot have subdomains. */
function canonicalDomain(domain: string): string | undefined {
  const bare = domain.trim().replace(/^\./, '');
  const host = /[/@?#\s]/.test(bare) ? undefined : hostOfUrl(`http://${bare}`);
  if (!host || !domain.trim().startsWith('.')) return host;
  const { domain: site, isIcann, isPrivate } = parse(host, { allowPrivateDomains: true });
  if (site) return `.${host}`;
  return isIcann || isPrivate ? undefined : host;
}

const MAX_COOKIE_BYTES = 4096;
const MAX_PATH_BYTES = 1024;
const FORBIDDEN = /[;\p{Cc}\p{Cs}]|^ | $/u;
const bytesOf = (text: string) => new TextEncoder().encode(text).length;

/** Why Chrome would not store this cookie, if it would not. */
function whyChromeRefuses({ name, value, domain, path, secure, httpOnly, partitionKey }: Cookie): string | undefined {
  if (name === '' && (value === '' || value.includes('='))) return 'it has no name';
  if (FORBIDDEN.test(name) || name.includes('=') || FORBIDDEN.test(value)) return 'it holds a forbidden character';
  if (bytesOf(name + value) > MAX_COOKIE_BYTES) return `it is larger than ${MAX_COOKIE_BYTES} bytes`;
  if (!path.startsWith('/') || FORBIDDEN.test(path) || bytesOf(path) > MAX_PATH_BYTES) return 'its path is not valid';
  if (/^__(?:Secure|Host|Http)-/i.test(name) && !secure) return 'its prefix needs Secure';
  if (/^__(?:Host-)?Http-/i.test(name) && !httpOnly) return 'its prefix needs HttpOnly';
  if (/^__Host-/i.test(name) && (domain.startsWith('.') || path !== '/'))
    return 'its prefix needs no domain, and the path /';
  if (partitionKey && !(secure && hostOfUrl(partitionKey.topLevelSite)))
    return 'a partition needs Secure and a web site';
  return undefined;
}

/** Adds a cookie as Chrome would store it, or records why it was skipped. `place` is its position in the file. */
export function addCookie(into: Imported, given: Omit<Cookie, 'kind'>, place: string, now: number): void {
  const domain = canonicalDomain(given.domain);
  if (!domain) return void into.skipped.push({ what: place, reason: 'its domain is not a host that can have cookies' });
  const sameSite = given.sameSite === 'None' && !given.secure ? undefined : given.sameSite;
  const cookie: Cookie = { kind: 'cookie', ...given, domain, path: given.path || '/', sameSite };
  const refusal = whyChromeRefuses(cookie);
  const reason = refusal ? `Chrome would refuse it, as ${refusal}` : isExpired(cookie.expires, now) && 'it has expired';
  if (!reason) return void into.items.push(cookie);
  // An unusual name is not shown, since it may be a secret value in the wrong column.
  const name = /^[\w.-]{1,64}$/.test(cookie.name) ? ` ${cookie.name}` : '';
  into.skipped.push({ what: `cookie${name} on ${domain} (${place})`, reason });
}
