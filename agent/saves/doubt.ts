import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { dataFilesUnder, readText } from '../disk/files.ts';
import { flushFiles } from '../disk/flush.ts';
import { placeJsonFile } from '../disk/json-file.ts';
import { siteFolders } from './folder-digest.ts';
import type { SaveSetup } from './job.ts';

// A store that has lost its bytes looks like one that its site has emptied. Two marks say when it cannot be the site's doing.

const CHROME_START_MS = 2000;

const atRestPath = ({ stateFolder }: SaveSetup) => join(stateFolder, 'at-rest.json');
const unflushedPath = ({ stateFolder }: SaveSetup) => join(stateFolder, 'unflushed.json');
const bootId = () => readText('/proc/sys/kernel/random/boot_id')?.trim() ?? '';

/** With other exclusions, the same files hold other data. */
const isAtRest = (setup: SaveSetup) => readText(atRestPath(setup)) === JSON.stringify(setup.neverSync);
const wasCutOff = (setup: SaveSetup) => readText(unflushedPath(setup))?.includes(`"${bootId()}"`) === false;

/** Whether a stopped Chrome's site that differs from the ledger is to be taken as damaged. */
export const isInDoubt = (setup: SaveSetup) => isAtRest(setup) || wasCutOff(setup);

/** Chrome has ended, and all of its data is saved. */
export const markAtRest = (setup: SaveSetup) => placeJsonFile(atRestPath(setup), setup.neverSync);

/** Restored files are about to be moved in, and may not have reached the disk. */
export const markUnflushed = (setup: SaveSetup) => placeJsonFile(unflushedPath(setup), [bootId(), Date.now()]);

/** Call when the ledger distrusts whatever was in doubt, and Chrome is about to start. */
export function endDoubt(setup: SaveSetup): void {
  rmSync(atRestPath(setup), { force: true });
  if (wasCutOff(setup)) rmSync(unflushedPath(setup));
}

/** Takes the mark off restored files, once they are on the disk. Chrome's own start goes first. */
export async function flushRestored(setup: SaveSetup): Promise<void> {
  const mark = readText(unflushedPath(setup));
  if (!mark) return;
  await sleep(CHROME_START_MS, undefined, { ref: false });
  for (const folder of siteFolders(join(setup.chromeFolder, 'Default')))
    await flushFiles(dataFilesUnder(folder).values());
  if (readText(unflushedPath(setup)) === mark) rmSync(unflushedPath(setup));
}
