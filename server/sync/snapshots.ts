import { sizeOf } from '../../shared/model/item.ts';
import { ITEM_OVERHEAD, PART_SIZE } from '../../shared/model/limits.ts';
import type { Snapshot } from '../../shared/protocol/sync.ts';
import { sizeOfLists } from './head-lists.ts';
import type { Commit, SiteHead, StoredSite } from './interfaces.ts';
import { encode } from './messages.ts';

/** Reading a site takes about as long as reading this many characters of it. */
const SITE_OVERHEAD = 2000;

/** What a site takes up in a message beside its items. */
export const sizeOfHead = (head: SiteHead) => ITEM_OVERHEAD + head.site.length + sizeOfLists(head);

/** Sites in groups of about one part, so that a large profile is never in memory at once. */
export function* batchSitesBySize(heads: Iterable<SiteHead>): Generator<string[]> {
  let sites: string[] = [];
  let size = 0;
  for (const head of heads) {
    sites.push(head.site);
    size += head.size + sizeOfLists(head) + SITE_OVERHEAD;
    if (size < PART_SIZE) continue;
    yield sites;
    [sites, size] = [[], 0];
  }
  if (sites.length > 0) yield sites;
}

/** Whole sites in groups of about one part. A large site is cut, and all but its last piece say that `more` follows. */
function* splitIntoParts(stored: StoredSite[]): Generator<(StoredSite & { more?: true })[]> {
  let pieces: (StoredSite & { more?: true })[] = [];
  let size = 0;
  for (const { head, items } of stored) {
    const headSize = sizeOfHead(head);
    if (size > 0 && size + headSize > PART_SIZE) {
      yield pieces;
      [pieces, size] = [[], 0];
    }
    size += headSize;
    let piece: StoredSite = { head, items: [] };
    for (const storedItem of items) {
      const itemSize = sizeOf(storedItem.item);
      if (size > headSize && size + itemSize > PART_SIZE) {
        if (piece.items.length > 0) pieces.push({ ...piece, more: true });
        yield pieces;
        [pieces, size, piece] = [[], headSize, { head, items: [] }];
      }
      piece.items.push(storedItem);
      size += itemSize;
    }
    pieces.push(piece);
  }
  if (pieces.length > 0) yield pieces;
}

export function* sitesMessages(profileId: string, stored: StoredSite[]): Generator<string> {
  for (const pieces of splitIntoParts(stored)) {
    const sites = pieces.map(({ head: { site, version, epoch, signOuts, routes }, items, more }): Snapshot => {
      return { site, version, epoch, signOuts, routes, items, more };
    });
    yield encode({ type: 'sites', profileId, sites });
  }
}

/** For a copy of these sites that nobody reads before it is whole. */
export function* splitIntoCommits(stored: StoredSite[]): Generator<Commit['sites']> {
  for (const pieces of splitIntoParts(stored))
    yield pieces.map(({ head, items }) => ({ head: { ...head, leases: undefined }, put: items, remove: [] }));
}
