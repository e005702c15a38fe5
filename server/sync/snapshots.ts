import { sizeOf } from '../../shared/model/item.ts';
import { ITEM_OVERHEAD, PART_SIZE } from '../../shared/model/limits.ts';
import type { Snapshot } from '../../shared/protocol/sync.ts';
import { sizeOfLists } from './head-lists.ts';
import type { Commit, SiteHead, StoredSite } from './interfaces.ts';
import { encode } from './messages.ts';

/** The fixed cost of reading a site, expressed as characters of items. */
const SITE_OVERHEAD = 2000;

/** The size of a site in a message, without its items. */
export const sizeOfHead = (head: SiteHead) => ITEM_OVERHEAD + head.site.length + sizeOfLists(head);

/** Groups sites into batches of about `PART_SIZE`, so that a large profile is never in memory at once. */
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

/**
 * Splits sites into parts of about `PART_SIZE`. A large site spans parts, and all its pieces but the last have `more`.
 */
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

/** Splits sites into commits for a fork. A site can span commits, since nobody reads the fork until it is complete. */
export function* splitIntoCommits(stored: StoredSite[]): Generator<Commit['sites']> {
  for (const pieces of splitIntoParts(stored))
    yield pieces.map(({ head, items }) => ({ head: { ...head, leases: undefined }, put: items, remove: [] }));
}
