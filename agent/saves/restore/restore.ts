import { allowedPart, describeKey, printOfContent } from '../../../shared/merge/units.ts';
import { isLoopback } from '../../../shared/model/never-sync.ts';
import type { Content, SavedUnits, Unit } from '../../../shared/protocol/saves.ts';
import { COLLECTIONS, type Collection } from '../save/collections.ts';
import { type Supervisor, Workplace } from '../save/context.ts';
import { causeOf } from '../state/status.ts';
import type { Engine, SaveSetup } from '../worker/messages.ts';
import { type CompareSite, restoreSites } from './restore-sites.ts';

/** Brings a stopped Chrome's folder up to the profile, keeping the changes that it can still save. */
export async function restore(
  place: Workplace,
  { units: all }: SavedUnits,
  engine: Engine,
  compareSite: CompareSite,
): Promise<void> {
  const { ledger } = place;
  // A unit that only this orb excludes stays out of its ledger, so that it arrives if that changes.
  const units = all.flatMap((unit) => {
    const content = allowedPart(unit.content, place.neverSync);
    return unit.content && !content ? [] : { ...unit, content };
  });
  reconcile(place, units);

  const ofKind = (kind: string) => units.filter(({ key }) => describeKey(key).kind === kind);
  await restoreSites(place, ofKind('data'), engine, compareSite);
  for (const collection of COLLECTIONS) restoreCollection(place, collection, ofKind(collection.kind));
  ledger.summary.engine = engine;
  ledger.write();
}

export async function restoreNewFolder(
  setup: SaveSetup,
  supervisor: Supervisor,
  saved: SavedUnits,
  engine: Engine,
): Promise<void> {
  const place = new Workplace(setup, supervisor);
  return restore(place, saved, engine, async () => 'same').finally(() => place.close());
}

/** Settles what the ledger could not know: which unanswered saves arrived, and what the server no longer has. */
function reconcile({ ledger }: Workplace, units: Unit[]): void {
  const byKey = new Map(units.map((unit) => [unit.key, unit]));
  for (const [key, entry] of ledger.entries) {
    const unit = byKey.get(key);
    if (!unit) ledger.entries.delete(key);
    else if (entry.unanswered?.includes(unit.version)) {
      const data = unit.content?.kind === 'data' ? unit.content : undefined;
      const problem = entry.problem?.reason === 'restore_failed' ? entry.problem : undefined;
      ledger.entries.set(key, { version: unit.version, print: printOfContent(unit.content), data, problem });
    } else {
      delete entry.unanswered;
      if (entry.problem?.reason === 'replaced') delete entry.problem;
    }
  }
}

function restoreCollection(place: Workplace, collection: Collection, units: Unit[]): void {
  const { ledger } = place;
  try {
    const held = collection.read(place);
    const due = units.filter(({ key, version }) => ledger.entries.get(key)?.version !== version);
    const heldPrint = (key: string) => printOfContent(held?.get(key) ?? null);
    const changes = new Map<string, Content | null>();
    // X3: the profile takes back what it gave of a host that it now excludes. Loopback is excluded by this orb alone.
    const isWithdrawn = (key: string) => held?.get(key) === null && !isLoopback(describeKey(key).site ?? '');
    for (const { key, content } of due)
      if (heldPrint(key) !== printOfContent(content) || (!content && isWithdrawn(key))) changes.set(key, content);
    if (changes.size > 0) collection.write(place, changes);
    for (const { key, version, content } of due) {
      const wasChangedHere = !!held && changes.has(key) && !isWithdrawn(key) && ledger.differs(key, heldPrint(key));
      ledger.entries.set(key, {
        version,
        print: printOfContent(content),
        ...(wasChangedHere && { problem: { reason: 'replaced' } }),
      });
    }
  } catch (error) {
    ledger.entry(collection.fileKey).problem = { reason: 'restore_failed', detail: causeOf(error) };
  }
}
