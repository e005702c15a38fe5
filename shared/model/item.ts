import * as z from 'zod';
import { ITEM_OVERHEAD } from './limits.ts';
import { DatabaseRecord } from './record.ts';
import { siteOfHost, siteOfUrl } from './site.ts';
import { siteOfStorageKey } from './storage-key.ts';

export const Cookie = z.object({
  kind: z.literal('cookie'),
  name: z.string(),
  value: z.string(),
  /** A leading dot marks a domain cookie; without it the cookie is host-only. */
  domain: z.string().min(1),
  path: z.string(),
  /** Unix seconds. A session cookie has none. */
  expires: z.number().optional(),
  httpOnly: z.boolean(),
  secure: z.boolean(),
  sameSite: z.enum(['Strict', 'Lax', 'None']).optional(),
  /** Medium when absent. */
  priority: z.enum(['Low', 'High']).optional(),
  /** The scheme and port that set the cookie. Chrome can be configured to send it only to those. */
  sourceScheme: z.enum(['Secure', 'NonSecure']).optional(),
  sourcePort: z.int().min(1).max(65_535).optional(),
  partitionKey: z.object({ topLevelSite: z.string(), hasCrossSiteAncestor: z.boolean() }).optional(),
});
export type Cookie = z.infer<typeof Cookie>;

/** A local storage entry. */
export const LocalStorageEntry = z.object({
  kind: z.literal('entry'),
  storageKey: z.string(),
  name: z.string(),
  value: z.string(),
});
export type LocalStorageEntry = z.infer<typeof LocalStorageEntry>;

/**
 * A cookie, local storage entry or IndexedDB record that syncs live. Items are immutable, so derived values are cached.
 */
export const Item = z.discriminatedUnion('kind', [Cookie, LocalStorageEntry, DatabaseRecord]);
export type Item = z.infer<typeof Item>;

/** An item's identity in Chrome, which does not depend on its value. */
export function keyOf(item: Item): string {
  if (item.kind === 'entry') return `e ${item.storageKey} ${item.name}`;
  if (item.kind === 'record') return `r ${item.storageKey} ${JSON.stringify([item.database, item.store, item.name])}`;
  const { domain, path, name, partitionKey } = item;
  const partition = partitionKey ? [partitionKey.topLevelSite, partitionKey.hasCrossSiteAncestor] : [];
  return `c ${JSON.stringify([domain, path, name, ...partition])}`;
}

/** Chrome's own limits on a cookie's domain, path and name add up to less. */
const MAX_COOKIE_KEY = 8192;

export function isCookieKey(key: string): boolean {
  return key.startsWith('c');
}

const NAME_IN_COOKIE_KEY = /^c \[(?:"(?:[^"\\]|\\.)*",){2}"((?:[^"\\]|\\.)*)"/;

/** Undefined for a key that is not a cookie's. */
export function cookieNameIn(key: string): string | undefined {
  return NAME_IN_COOKIE_KEY.exec(key.slice(0, MAX_COOKIE_KEY))?.[1];
}

export function isEntryKey(key: string): boolean {
  return key.startsWith('e');
}

/** The storage key within the key of an item that is not a cookie. */
export function storageKeyIn(key: string): string {
  return key.slice(2, key.indexOf(' ', 2));
}

/** Undefined for an item that is not a web site's. */
export function siteOf(item: Item): string | undefined {
  if (item.kind !== 'cookie') return siteOfStorageKey(item.storageKey);
  return item.partitionKey ? siteOfUrl(item.partitionKey.topLevelSite) : siteOfHost(item.domain);
}

export function expiryOf(item: Item): number | undefined {
  return item.kind === 'cookie' ? item.expires : undefined;
}

/** `now` is in milliseconds, like every clock here. */
export function isExpired(expires: number | undefined, now: number): boolean {
  return expires !== undefined && expires * 1000 <= now;
}

/** An item's size for the limits: the characters of its strings, plus a fixed overhead. */
export function sizeOf(item: Item | null | undefined): number {
  if (!item) return 0;
  const size = item.name.length + item.value.length + ITEM_OVERHEAD;
  if (item.kind === 'entry') return size + item.storageKey.length;
  if (item.kind === 'record')
    return size + JSON.stringify([item.storageKey, item.database, item.store, item.schema]).length;
  return size + item.domain.length + item.path.length + (item.partitionKey?.topLevelSite.length ?? 0);
}

/** Whether two items of one key agree in value and attributes. */
export function isIdentical(a: Item | null | undefined, b: Item | null | undefined): boolean {
  if (!a || !b) return !a && !b;
  if (a.value !== b.value) return false;
  if (a.kind !== 'cookie' || b.kind !== 'cookie') return true;
  return (
    a.expires === b.expires &&
    a.httpOnly === b.httpOnly &&
    a.secure === b.secure &&
    a.sameSite === b.sameSite &&
    a.priority === b.priority
  );
}
