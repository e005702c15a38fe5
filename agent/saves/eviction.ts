import { statfsSync } from 'node:fs';
import { isSameBucket, sizeOfContent } from '../../shared/merge/units.ts';
import type { SiteData } from '../../shared/protocol/saves.ts';

/** Chrome evicts whole buckets when less than the smaller of these is free. */
const KEPT_FREE = { bytes: 2 * 2 ** 30, share: 0.1 };

/** An eviction looks just like a site's own clearing, and is no change (L5). Only the state of the disk tells them apart. */
export function mayBeEvicted(before: SiteData | undefined, now: SiteData | null, folder: string): boolean {
  if (!before || before.buckets.every((bucket) => now?.buckets.some((other) => isSameBucket(bucket, other))))
    return false;
  const { bavail, blocks, bsize } = statfsSync(folder);
  return bavail * bsize - sizeOfContent(before) < Math.min(KEPT_FREE.bytes, KEPT_FREE.share * blocks * bsize);
}
