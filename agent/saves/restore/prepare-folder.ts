import { join } from 'node:path';
import { ZodError } from 'zod';
import { removeBuckets } from '../../chrome-files/buckets/install.ts';
import { Failure } from '../../util/failure.ts';
import { removeAll } from '../../util/files.ts';
import { COLLECTIONS, type Collection } from '../save/collections.ts';
import { bucketsUnlessCorrupt, markDamagedSites } from '../save/compare.ts';
import type { SaveContext } from '../save/context.ts';
import { sendChanges } from '../save/save.ts';
import { BUCKET_LIST_KEY } from '../save/sites.ts';
import { type ChromeCapabilities, isDowngrade } from '../state/setup.ts';
import { isUnsaved } from '../state/unit-state.ts';

/**
 * Chrome empties what it cannot read, and the next save would send that as a deletion. So before Chrome starts, the
 * ledger marks or forgets all such data, also with the server away. The rest of the restore brings it back.
 */
export async function prepareFolder(context: SaveContext, chrome: ChromeCapabilities): Promise<void> {
  const { state, ledger } = context;
  await markDamagedSites(context);
  for (const collection of COLLECTIONS) {
    if (!isMissingOrCorrupt(context, collection)) continue;
    for (const key of ledger.keysOfKind(collection.kind)) if (ledger.mayBeOnServer(key)) ledger.untrack(key);
  }
  if (isDowngrade(state.lastChrome, chrome)) await saveAndRemoveSiteData(context);
  state.folderPrepared(chrome);
}

/** A corrupt file is removed. After any other error the file stays, and its saves fail by name. */
function isMissingOrCorrupt(context: SaveContext, collection: Collection): boolean {
  try {
    return !collection.read(context);
  } catch (error) {
    const isCorrupt =
      error instanceof SyntaxError || /^SQLITE_(?:CORRUPT|NOTADB)/.test(String((error as { code?: string }).code));
    if (isCorrupt) removeAll(join(context.defaultFolder, collection.file));
    // A file of an unknown shape may be a newer Chrome's, or one that Chrome will empty.
    return isCorrupt || error instanceof ZodError;
  }
}

/** Before an older Chrome starts (S8). Every site is removed, since a mere visit may have changed a store's format. */
async function saveAndRemoveSiteData(context: SaveContext): Promise<void> {
  const { state, ledger } = context;
  if (!context.setup.readOnly) {
    await sendChanges(context);
    const states = [...ledger.keysOfKind('data'), BUCKET_LIST_KEY].map((key) => ledger.get(key).state);
    // No Chrome could read a corrupt store, so that is no reason to refuse.
    if (states.some((each) => isUnsaved(each) && each.tag !== 'corrupt')) {
      throw new Failure(
        'This Chrome is older than the last one, and would destroy site data that could not be saved; use that Chrome again, or give the data up with "amp-profile none --discard".',
      );
    }
  }
  for (const key of ledger.keysOfKind('data')) ledger.untrack(key);
  state.persist();
  removeBuckets(context.defaultFolder, [...(bucketsUnlessCorrupt(context)?.values() ?? [])].flat());
}
