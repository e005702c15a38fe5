import type { FileState } from '../../util/files.ts';
import type { Copies } from './copies.ts';
import type { Pause } from './pause.ts';

export type Listing = Map<string, FileState>;

/** What can be copied while Chrome stands still for a few milliseconds. */
const BRIEF_BYTES = 4 * 2 ** 20;
const PATIENT_ATTEMPTS = 8;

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
      return file && (taken?.stamp !== file.stamp || taken.freshForMs > 0) ? [[name, file]] : [];
    });
  const finish = (listing: Listing) => {
    for (const name of copies.taken.keys()) if (!listing.has(name)) copies.drop(name);
    return listing;
  };

  for (let attempt = 1; ; attempt++) {
    const before = settled(list);
    for (const file of outdated(before)) copies.take(...file);
    const after = list();
    const overtaken = outdated(after);
    // If one log alone has grown, its copy up to any commit is the site as it was at that commit.
    const grown = overtaken.find((file) => copies.hasOnlyGrown(...file));
    if (overtaken.every((file) => file === grown) && isSame(before, after, grown?.[0])) return finish(before);
    // Freeing an earlier copy is slow, so it happens before the pause.
    for (const [name] of overtaken) copies.makeRoomFor(name);
    const still = pause.during(() => {
      const listing = list();
      const files = outdated(listing);
      const bytes = files.reduce((sum, file) => sum + copies.costOf(...file), 0);
      if (bytes > BRIEF_BYTES && attempt < PATIENT_ATTEMPTS) return undefined;
      for (const file of files) copies.take(...file);
      return listing;
    });
    if (still) return finish(still);
  }
}

/** Lets the tick of the last write pass, so that the stamps can be trusted if nothing more is written. */
function settled(list: () => Listing): Listing {
  const listing = list();
  const waitMs = [...listing.values()].reduce((longest, { freshForMs }) => Math.max(longest, freshForMs), 0);
  if (waitMs === 0) return listing;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, waitMs);
  return list();
}

function isSame(a: Listing, b: Listing, except?: string): boolean {
  return a.size === b.size && [...a].every(([name, { stamp }]) => name === except || b.get(name)?.stamp === stamp);
}
