import { describeKey, fingerprintOfContent } from '../../../shared/merge/units.ts';
import { isLoopback } from '../../../shared/model/never-sync.ts';
import type { Unit, UnitContent } from '../../../shared/protocol/saves.ts';
import { type Collection, fileKey, readUnits } from '../save/collections.ts';
import type { SaveContext } from '../save/context.ts';

/** Writes the units of which the server has another version into Chrome's file, and leaves the rest of it alone. */
export function restoreCollection(context: SaveContext, collection: Collection, units: Unit[]): void {
  const { ledger } = context;
  try {
    const local = readUnits(context, collection);
    const localContent = (key: string) => local?.get(key) ?? null;
    // What the profile gave of a host that it now excludes is removed (X3). Loopback hosts are excluded by this orb alone.
    const isWithdrawn = (key: string) => local?.get(key) === null && !isLoopback(describeKey(key).site ?? '');

    const outdated = units.filter(({ key, version }) => ledger.get(key).version !== version);
    const changes = new Map<string, UnitContent | null>();
    for (const { key, content } of outdated) {
      if (fingerprintOfContent(localContent(key)) !== fingerprintOfContent(content) || (!content && isWithdrawn(key)))
        changes.set(key, content);
    }
    if (changes.size > 0) collection.write(context.defaultFolder, changes);

    for (const unit of outdated) {
      const { key } = unit;
      const hadChange = local && changes.has(key) && !isWithdrawn(key) && ledger.differsFrom(key, localContent(key));
      ledger.restored(unit, hadChange ? 'change' : undefined);
    }
  } catch (error) {
    ledger.restoreFailed(fileKey(collection), error);
  }
}
