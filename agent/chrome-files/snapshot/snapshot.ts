import type { Copies } from './copies.ts';
import type { FileState, Listing } from './listing.ts';
import type { Pause } from './pause.ts';

/** What can be copied in a pause of a few milliseconds. Only the last attempt pauses Chrome to copy more. */
const MAX_PAUSED_COPY_BYTES = 4 * 2 ** 20;
const MAX_ATTEMPTS = 8;

/**
 * Takes files as they all were at one instant, and returns the listing of that instant. `choose` picks which of them
 * are needed. They are taken while Chrome runs; Chrome is paused only if it wrote meanwhile, and then only what it
 * wrote is taken again.
 */
export function snapshot(
  list: () => Listing,
  copies: Copies,
  pause: Pause,
  choose: (listing: Listing) => Iterable<string> = (listing) => listing.keys(),
): Listing {
  const outdated = (listing: Listing) =>
    [...choose(listing)].flatMap((name): [string, FileState][] => {
      const [file, taken] = [listing.get(name), copies.taken.get(name)];
      return file && (taken?.stamp !== file.stamp || taken.racyForMs > 0) ? [[name, file]] : [];
    });
  const finish = (listing: Listing) => {
    for (const name of copies.taken.keys()) if (!listing.has(name)) copies.drop(name);
    return listing;
  };

  for (let attempt = 1; ; attempt++) {
    const before = listAfterTick(list);
    for (const file of outdated(before)) copies.take(...file);
    const after = list();
    const changed = outdated(after);
    // If only one log has grown, its copy up to any commit shows the site as it was at that commit, so no pause is needed.
    const grown = changed.find((file) => copies.hasOnlyGrown(...file));
    if (changed.every((file) => file === grown) && isSame(before, after, grown?.[0])) return finish(before);
    // Freeing an earlier copy is slow, so it happens before the pause.
    for (const [name] of changed) copies.dropOutdated(name);
    const paused = pause.during(() => {
      const listing = list();
      const files = outdated(listing);
      const bytes = files.reduce((sum, file) => sum + copies.bytesToCopy(...file), 0);
      if (bytes > MAX_PAUSED_COPY_BYTES && attempt < MAX_ATTEMPTS) return undefined;
      for (const file of files) copies.take(...file);
      return listing;
    });
    if (paused) return finish(paused);
  }
}

/** Lists the files once their stamps are no longer racy, unless Chrome writes again meanwhile. */
function listAfterTick(list: () => Listing): Listing {
  const listing = list();
  const waitMs = [...listing.values()].reduce((longest, { racyForMs }) => Math.max(longest, racyForMs), 0);
  if (waitMs === 0) return listing;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, waitMs);
  return list();
}

function isSame(a: Listing, b: Listing, except?: string): boolean {
  return a.size === b.size && [...a].every(([name, { stamp }]) => name === except || b.get(name)?.stamp === stamp);
}
