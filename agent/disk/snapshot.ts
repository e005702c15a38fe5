import { constants, copyFileSync, mkdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { totalSize } from '../../shared/merge/units.ts';
import { unlessGone } from '../failure.ts';
import { type FileState, TICK_MS } from './files.ts';
import type { Pause } from './pause.ts';

export type Listing = Map<string, FileState>;

/** What can be copied while Chrome stands still for a few milliseconds. */
const BRIEF_BYTES = 8 * 2 ** 20;
const PATIENT_ATTEMPTS = 8;

/**
 * Copies files into `folder` as they all were at one instant, and returns the listing of that instant. `choose` picks
 * which of them are needed. The copy is made while Chrome runs; Chrome is paused only if it wrote meanwhile, and then
 * only those files are copied again.
 */
export function snapshot(
  list: () => Listing,
  folder: string,
  pause: Pause,
  choose: (listing: Listing) => Iterable<string> = (listing) => listing.keys(),
): Listing {
  const copied = new Map<string, FileState>();
  const outdated = (listing: Listing) =>
    [...choose(listing)].flatMap((name) => {
      const [state, copy] = [listing.get(name), copied.get(name)];
      return state && (copy?.stamp !== state.stamp || copy.fresh) ? [{ name, ...state }] : [];
    });
  const copy = (files: (FileState & { name: string })[]) => {
    for (const file of files) if (copyUnlessGone(file.path, join(folder, file.name))) copied.set(file.name, file);
  };
  const finish = (listing: Listing) => {
    for (const name of copied.keys()) if (!listing.has(name)) rmSync(join(folder, name));
    return listing;
  };

  for (let attempt = 1; ; attempt++) {
    const before = settled(list);
    copy(outdated(before));
    const after = list();
    const overtaken = outdated(after);
    if (overtaken.length === 0 && isSame(before, after)) return finish(before);
    // Freeing an earlier copy is slow, so it happens before the pause.
    for (const { name } of overtaken) if (copied.delete(name)) rmSync(join(folder, name));
    const still = pause.during(() => {
      const listing = list();
      const files = outdated(listing);
      if (totalSize(files) > BRIEF_BYTES && attempt < PATIENT_ATTEMPTS) return undefined;
      copy(files);
      return listing;
    });
    if (still) return finish(still);
  }
}

/** Lets the tick of the last write pass, so that the stamps can be trusted if nothing more is written. */
function settled(list: () => Listing): Listing {
  const listing = list();
  if (![...listing.values()].some(({ fresh }) => fresh)) return listing;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, TICK_MS);
  return list();
}

function isSame(a: Listing, b: Listing): boolean {
  return a.size === b.size && [...a].every(([name, { stamp }]) => b.get(name)?.stamp === stamp);
}

function copyUnlessGone(from: string, to: string): boolean {
  mkdirSync(dirname(to), { recursive: true, mode: 0o700 });
  try {
    copyFileSync(from, to, constants.COPYFILE_FICLONE);
    return true;
  } catch (error) {
    return unlessGone(error) ?? false;
  }
}
