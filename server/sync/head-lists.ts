import type { SiteHead } from './interfaces.ts';

// D5. A site's notes are the lists in its head: routes, sign-outs, leases and signed-in hosts. A node keeps every head
// of an open profile in memory, so they have limits of their own. Sizes are in characters of JSON.

/** A real site's lists are shorter. */
const MAX_LIST_SIZE = 16 * 2 ** 10;
const MAX_PROFILE_LISTS_SIZE = 8 * 2 ** 20;
/** What each list may still take in a profile that is past that, so that a new site works. */
const MIN_LIST_SIZE = 512;

export const sizeOfList = (list: readonly unknown[] | undefined) => (list ? JSON.stringify(list).length : 0);

export function sizeOfLists(head: SiteHead | undefined): number {
  if (!head) return 0;
  return sizeOfList(head.routes) + sizeOfList(head.signOuts) + sizeOfList(head.leases) + sizeOfList(head.signedInHosts);
}

/** How long one list may be in a profile whose notes have this size. */
export const listLimit = (profileListsSize: number) =>
  profileListsSize < MAX_PROFILE_LISTS_SIZE ? MAX_LIST_SIZE : MIN_LIST_SIZE;

/** How many entries must go from the start of a list for the rest to fit. */
export function countOverLimit(list: readonly unknown[], limit: number): number {
  let size = 1;
  return (
    list.findLastIndex((entry) => {
      size += JSON.stringify(entry).length + 1;
      return size > limit;
    }) + 1
  );
}
