import { sizeOf } from '../../shared/model/item.ts';
import { ITEM_OVERHEAD, PART_SIZE } from '../../shared/model/limits.ts';
import type { Snapshot } from '../../shared/protocol/sync.ts';
import { encode } from './messages.ts';
import type { SiteHead, StoredSite } from './ports.ts';

/** Sites in groups of about one part, so that a large profile is never in memory at once. */
export function* inParts(heads: Iterable<SiteHead>): Generator<string[]> {
  let sites: string[] = [];
  let size = 0;
  for (const head of heads) {
    sites.push(head.site);
    size += head.size + ITEM_OVERHEAD;
    if (size < PART_SIZE) continue;
    yield sites;
    [sites, size] = [[], 0];
  }
  if (sites.length > 0) yield sites;
}

export function* sitesMessages(profileId: string, stored: StoredSite[]): Generator<string> {
  let sites: Snapshot[] = [];
  let size = 0;
  for (const { head, items } of stored) {
    const { site, version, epoch, signOuts, routes } = head;
    const begin = (): Snapshot => ({ site, version, epoch, signOuts, routes, items: [] });
    let part = begin();
    for (const held of items) {
      const itemSize = sizeOf(held.item);
      if (size > 0 && size + itemSize > PART_SIZE) {
        if (part.items.length > 0) sites.push({ ...part, more: true });
        yield encode({ type: 'sites', profileId, sites });
        [sites, size, part] = [[], 0, begin()];
      }
      part.items.push(held);
      size += itemSize;
    }
    sites.push(part);
  }
  if (sites.length > 0) yield encode({ type: 'sites', profileId, sites });
}
