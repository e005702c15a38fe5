import { groupBy } from './group.ts';

/**
 * The hosts that a sign-in covers (M13). Each entry is spelled like a cookie's domain: `wiki.corp.test` is that host
 * alone, and `.corp.test` is it and every host below it. `*` is the whole site.
 */
export type Scope = readonly string[];

export const WHOLE_SITE = '*';
export const MAX_SCOPE_HOSTS = 32;

const HOST_IN_KEY = /^c \["([^"]+)"|^[er] https?:\/\/(\[[^\]]*\]|[^/:]+)/;

/** Returns the host or domain of the item with this key, in the notation of `Scope`. */
export function hostOfKey(key: string): string {
  const [, cookieDomain, storageHost] = HOST_IN_KEY.exec(key) ?? [];
  return cookieDomain ?? storageHost ?? WHOLE_SITE;
}

/** Whether `host` is `domain` or one of its subdomains. */
export const isWithin = (host: string, domain: string) => `.${host}`.endsWith(`.${domain}`);

function includes(outer: string, inner: string): boolean {
  return outer === inner || outer === WHOLE_SITE || (outer.startsWith('.') && `.${inner}`.endsWith(outer));
}

export function overlaps(scope: Scope, other: Scope): boolean {
  return scope.some((a) => other.some((b) => includes(a, b) || includes(b, a)));
}

export function isInScope(scope: Scope, key: string): boolean {
  return overlaps(scope, [hostOfKey(key)]);
}

/** Removes the hosts that another one covers. Too many hosts become the whole site, which keeps merges cheap. */
export function toScope(hosts: Iterable<string>): string[] {
  const all = [...new Set(hosts)].sort();
  if (all.length > MAX_SCOPE_HOSTS) return [WHOLE_SITE];
  return all.filter((host) => !all.some((other) => other !== host && includes(other, host)));
}

export function scopeOf(keyed: readonly { key: string }[]): string[] {
  return toScope(keyed.map(({ key }) => hostOfKey(key)));
}

/** Splits into groups that have no host in common, each under its widest host. */
export function groupByHost<T extends { key: string }>(keyed: readonly T[]): Map<string, T[]> {
  const widest = scopeOf(keyed);
  return groupBy(keyed, ({ key }) => widest.find((host) => includes(host, hostOfKey(key))));
}
