import type { SiteHead } from './interfaces.ts';

// A site's head has five lists: routes, sign-outs, leases, signed-in hosts and their states. A node keeps every head of an open
// profile in memory, so the lists have their own limits (D5). Sizes are in characters of JSON.

/** A real site's lists are shorter. */
const MAX_LIST_SIZE = 16 * 2 ** 10;
const MAX_PROFILE_LISTS_SIZE = 8 * 2 ** 20;
/** The limit for each list once a profile is past its total, so that a new site still works. */
const MIN_LIST_SIZE = 512;

export const sizeOfList = (list: readonly unknown[] | undefined) => (list ? JSON.stringify(list).length : 0);

export function sizeOfLists(head: SiteHead | undefined): number {
  if (!head) return 0;
  const { routes, signOuts, leases, signedInHosts, signIns } = head;
  return [routes, signOuts, leases, signedInHosts, signIns].reduce((sum, list) => sum + sizeOfList(list), 0);
}

/** The limit for one list, given the total size of the profile's lists. */
export const listLimit = (profileListsSize: number) =>
  profileListsSize < MAX_PROFILE_LISTS_SIZE ? MAX_LIST_SIZE : MIN_LIST_SIZE;

/** How many elements must be removed from the start of a list for the rest to fit. */
export function countOverLimit(list: readonly unknown[], limit: number): number {
  let size = 1;
  return (
    list.findLastIndex((entry) => {
      size += JSON.stringify(entry).length + 1;
      return size > limit;
    }) + 1
  );
}
