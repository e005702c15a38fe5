import type { CDPSession, Connection, Protocol } from 'puppeteer-core';
import { type Cookie, keyOf } from '../../shared/model/item.ts';

/** Chrome's own expiry has microseconds, which its two interfaces round differently. */
const roundedExpiry = (expires: number | undefined) =>
  expires !== undefined && expires > 0 ? Math.round(expires * 1000) / 1000 : undefined;

/** The fields that Chrome's two interfaces spell alike. */
function commonFields({
  name,
  value,
  domain,
  path,
  httpOnly,
  secure,
}: Protocol.Network.Cookie | chrome.cookies.Cookie) {
  return { kind: 'cookie' as const, name, value, domain, path, httpOnly, secure };
}

function fromCdp(cookie: Protocol.Network.Cookie): Cookie {
  const { sameSite, priority, partitionKey, sourceScheme, sourcePort } = cookie;
  return {
    ...commonFields(cookie),
    expires: cookie.session ? undefined : roundedExpiry(cookie.expires),
    sameSite,
    priority: priority === 'Medium' ? undefined : priority,
    partitionKey,
    sourceScheme: sourceScheme === 'Unset' ? undefined : sourceScheme,
    sourcePort: sourcePort > 0 ? sourcePort : undefined,
  };
}

const SAME_SITE = { no_restriction: 'None', lax: 'Lax', strict: 'Strict', unspecified: undefined } as const;

/** The extension's cookies lack their priority and source. One in an opaque partition has no meaning elsewhere. */
export function fromExtension(cookie: chrome.cookies.Cookie): Cookie | undefined {
  const { topLevelSite, hasCrossSiteAncestor = true } = cookie.partitionKey ?? {};
  if (cookie.partitionKey && !topLevelSite) return undefined;
  return {
    ...commonFields(cookie),
    expires: roundedExpiry(cookie.expirationDate),
    sameSite: SAME_SITE[cookie.sameSite],
    partitionKey: topLevelSite ? { topLevelSite, hasCrossSiteAncestor } : undefined,
  };
}

export type CookieDetails = Pick<Cookie, 'priority' | 'sourceScheme' | 'sourcePort'>;

export async function readCookies(cdp: Connection): Promise<Cookie[]> {
  const { cookies } = await cdp.send('Storage.getCookies');
  return cookies.filter(({ partitionKeyOpaque }) => !partitionKeyOpaque).map(fromCdp);
}

/** What Chrome holds under these cookies' keys. Reading the whole jar is slow, but nothing else shows partitions. */
export async function lookUpCookies(
  cdp: Connection,
  page: CDPSession,
  cookies: readonly Cookie[],
): Promise<Map<string, Cookie>> {
  const urls = [...new Set(cookies.map(({ domain, path }) => `https://${domain.replace(/^\./, '')}${path}`))];
  const found = cookies.some(({ partitionKey }) => partitionKey)
    ? await readCookies(cdp)
    : (await page.send('Network.getCookies', { urls })).cookies.map(fromCdp);
  return new Map(found.map((cookie) => [keyOf(cookie), cookie]));
}

/** A cookie is deleted by writing it with a date in the past. */
export function expired(cookie: Cookie): Cookie {
  return { ...cookie, expires: 1 };
}

/** Chrome fails a whole batch for one invalid cookie and does not name it, so a failed batch is halved. */
export async function writeCookies(cdp: Connection, cookies: readonly Cookie[]): Promise<void> {
  if (cookies.length === 0) return;
  try {
    await cdp.send('Storage.setCookies', { cookies: cookies.map(({ kind: _, ...cookie }) => cookie) });
  } catch (error) {
    if (/closed|timed out/i.test(String(error))) throw error;
    if (cookies.length === 1) return;
    await writeCookies(cdp, cookies.slice(0, cookies.length >> 1));
    await writeCookies(cdp, cookies.slice(cookies.length >> 1));
  }
}
