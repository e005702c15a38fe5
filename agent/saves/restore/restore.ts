import { describeKey, syncablePart } from '../../../shared/merge/units.ts';
import { isLoopback } from '../../../shared/model/never-sync.ts';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import type { Unit } from '../../../shared/protocol/saves.ts';
import { COLLECTIONS } from '../save/collections.ts';
import type { SaveContext } from '../save/context.ts';
import type { ChromeCapabilities } from '../state/setup.ts';
import { restoreCollection } from './collections.ts';
import { prepareFolder } from './prepare-folder.ts';
import { restoreSites } from './sites.ts';

export interface RestoreOptions {
  /** The Chrome that is about to start. */
  chrome: ChromeCapabilities;
  isServerAway: boolean;
}

/** One restore, from start to end. It brings a stopped Chrome's folder up to date, and keeps changes that can still be saved. */
export async function restore(context: SaveContext, { chrome, isServerAway }: RestoreOptions): Promise<void> {
  await prepareFolder(context, chrome);
  const units = isServerAway ? undefined : await listAllowedUnits(context);
  if (!units) return;

  context.ledger.restoreStarted(units);
  const ofKind = (kind: string) => units.filter(({ key }) => describeKey(key).kind === kind);
  await restoreSites(context, ofKind('data'), chrome);
  for (const collection of COLLECTIONS) restoreCollection(context, collection, ofKind(collection.kind));
  context.state.restoreFinished(chrome);
}

/** The server's units, without those that this orb excludes. */
async function listAllowedUnits({ api, state, setup, neverSync }: SaveContext): Promise<Unit[] | undefined> {
  try {
    return (await api.units()).units.flatMap((unit) => {
      const content = syncablePart(unit.content, neverSync);
      // This orb keeps its own loopback data, so it must not record that it has applied a deletion of the profile's.
      const isOwn = !unit.content && setup.neverSync.loopback && isLoopback(describeKey(unit.key).site ?? '');
      return (unit.content && !content) || isOwn ? [] : { ...unit, content };
    });
  } catch (error) {
    // A Chrome that has run before starts without a failing server, as it does without one that is away (D2).
    if (error instanceof ServiceError && error.code === 'internal' && !state.isNew) return undefined;
    throw error;
  }
}
