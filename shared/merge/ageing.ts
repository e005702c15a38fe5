import { isCredential } from '../model/credential.ts';
import { groupBy } from '../model/group.ts';
import { expiryOf, isExpired } from '../model/item.ts';
import { MAX_PLAIN_COOKIES } from '../model/limits.ts';
import type { SiteState, StoredItem } from '../model/site-state.ts';

// Decides which items a profile removes over time, so that it does not grow with age (D7).

/** The group within which Chrome's cookie limit applies. Partitioned cookies are counted by their own domain. */
function plainCookieGroup({ item }: StoredItem): string | undefined {
  if (item.kind !== 'cookie' || isCredential(item)) return undefined;
  return item.partitionKey ? item.domain : '';
}

/** Returns the keys of the non-credential cookies beyond Chrome's limit, least recently written first. */
export function surplusCookies(items: ReadonlyMap<string, StoredItem | null>): string[] {
  if (items.size <= MAX_PLAIN_COOKIES) return [];
  const groups = groupBy(items, ([, stored]) => (stored ? plainCookieGroup(stored) : undefined));
  return [...groups.values()].flatMap((group) =>
    group
      .sort(([, a], [, b]) => (a?.changedAt ?? 0) - (b?.changedAt ?? 0))
      .slice(0, -MAX_PLAIN_COOKIES)
      .map(([key]) => key),
  );
}

export function prunableItems({ items }: SiteState, now: number): string[] {
  const live = new Map([...items].filter(([, { item }]) => !isExpired(expiryOf(item), now)));
  return [...[...items.keys()].filter((key) => !live.has(key)), ...surplusCookies(live)];
}

/** A summary of a site's expiries, stored in its head so that it is known without the items. Times are milliseconds. */
export interface Age {
  /** When the site's first cookie expires. */
  firstExpiry?: number;
  /** When the site's last item expires, if all of its items have an expiry. */
  lastExpiry?: number;
  /** The site has only non-credential cookies, so a full profile may evict it. */
  isDispensable?: true;
}

const inMs = (seconds: number) => Math.min(Math.max(Math.ceil(seconds * 1000), 0), Number.MAX_SAFE_INTEGER);

export function ageOf({ items, cookies, credentials }: SiteState): Age {
  const expiries = [...cookies.values()].flatMap(({ item }) => expiryOf(item) ?? []).sort((a, b) => a - b);
  const [first, last] = [expiries[0], expiries.at(-1)];
  return {
    ...(first !== undefined && { firstExpiry: inMs(first) }),
    ...(last !== undefined && expiries.length === items.size && { lastExpiry: inMs(last) }),
    ...(cookies.size === items.size && credentials.size === 0 && { isDispensable: true }),
  };
}
