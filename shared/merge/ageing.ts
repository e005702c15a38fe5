import { isCredential } from '../model/credential.ts';
import { groupBy } from '../model/group.ts';
import { expiryOf, isExpired } from '../model/item.ts';
import { MAX_PLAIN_COOKIES } from '../model/limits.ts';
import type { SiteState, StoredItem } from '../model/site-state.ts';

// D7: what a profile lets go of, so that it does not grow with its age.

/** Chrome counts a frame's partitioned cookies apart from those of the site around it. */
function plainCookieGroup({ item }: StoredItem): string | undefined {
  if (item.kind !== 'cookie' || isCredential(item)) return undefined;
  return item.partitionKey ? item.domain : '';
}

/** The keys of the cookies that are no credentials and lie beyond Chrome's cap, the longest unchanged first. */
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

/** What is worth knowing of a site's age without reading its items. Times are in milliseconds. */
export interface Age {
  /** When its first cookie expires. */
  firstExpiry?: number;
  /** When its last item expires, if all of them do. */
  lastExpiry?: number;
  /** It has only cookies that are no credentials, so a full profile may drop it. */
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
