import { rmSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { flushFiles } from '../chrome-files/flush.ts';
import { dataFilesUnder, readText } from '../util/files.ts';
import { placeJsonFile, readJsonFile } from '../util/json-file.ts';
import { siteFolders } from './save/folder-digest.ts';
import type { SaveSetup } from './worker/messages.ts';

// A store that has lost its bytes looks like one that its site has emptied. Two marks name the units for which that
// cannot be the site's doing.

/** Chrome has ended with these units saved. Under other exclusions the same files would hold other data. */
const AtRest = z.object({ exclusions: z.string(), keys: z.array(z.string()) });
/** These units were restored, and their files may not have reached the disk. */
const Unflushed = z.object({ bootId: z.string(), at: z.number(), keys: z.array(z.string()) });

const atRestPath = ({ stateFolder }: SaveSetup) => join(stateFolder, 'at-rest.json');
const unflushedPath = ({ stateFolder }: SaveSetup) => join(stateFolder, 'unflushed.json');
const exclusionsOf = ({ neverSync }: SaveSetup) => JSON.stringify(neverSync);
const currentBootId = () => readText('/proc/sys/kernel/random/boot_id') ?? '';

/** The mark is `pending` while the kernel still has the files' contents, and `cutOff` after the machine went down. */
function readUnflushed(setup: SaveSetup) {
  const mark = readJsonFile(unflushedPath(setup), Unflushed);
  return mark?.bootId === currentBootId() ? { pending: mark } : { cutOff: mark };
}

/** The units of a stopped Chrome that count as damaged if they differ from the ledger. */
export function doubtedKeys(setup: SaveSetup): Set<string> {
  const atRest = readJsonFile(atRestPath(setup), AtRest);
  const resting = atRest?.exclusions === exclusionsOf(setup) ? atRest.keys : [];
  return new Set([...resting, ...(readUnflushed(setup).cutOff?.keys ?? [])]);
}

export function markAtRest(setup: SaveSetup, keys: string[]): void {
  placeJsonFile(atRestPath(setup), { exclusions: exclusionsOf(setup), keys });
}

export function markUnflushed(setup: SaveSetup, restored: string[]): void {
  const keys = [...new Set([...restored, ...(readUnflushed(setup).pending?.keys ?? [])])];
  placeJsonFile(unflushedPath(setup), { bootId: currentBootId(), at: Date.now(), keys });
}

/** Call when the ledger distrusts whatever was in doubt, and Chrome is about to start. */
export function endDoubt(setup: SaveSetup): void {
  rmSync(atRestPath(setup), { force: true });
  if (readUnflushed(setup).cutOff) rmSync(unflushedPath(setup));
}

/** Brings restored files to the disk, and then takes their mark off. */
export async function flushRestored(setup: SaveSetup): Promise<void> {
  const { pending } = readUnflushed(setup);
  if (!pending) return;
  for (const folder of siteFolders(join(setup.chromeFolder, 'Default')))
    await flushFiles(dataFilesUnder(folder).values());
  if (readUnflushed(setup).pending?.at === pending.at) rmSync(unflushedPath(setup));
}
