import type { NeverSync } from '../model/never-sync.ts';
import {
  MAX_SAVED_SITE_BYTES,
  type SaveIntent,
  type SaveOutcome,
  type SaveVerdict,
  type Unit,
  type UnitChange,
} from '../protocol/saves.ts';
import { exceedsKindLimit, type KindTotals, totalsAfterReplacing } from './save-limits.ts';
import {
  chunksOf,
  describeKey,
  fingerprintOfContent,
  isValidManifest,
  sizeOfContent,
  syncablePart,
  unitKey,
} from './units.ts';

/** A key stays when its unit is deleted. A real one is little more than a host name. */
const MAX_KEY_LENGTH = 512;
/** Chrome takes its whole preferences file for damaged if it is nested too deep. */
const MAX_SETTING_DEPTH = 20;

/** How much a profile may still grow. */
export interface RemainingQuota {
  bytes: number;
  units: number;
}

export interface SaveMergeInput {
  /** The profile's units under the keys in question. */
  current: ReadonlyMap<string, Unit>;
  quota: RemainingQuota;
  kindTotals: KindTotals;
  neverSync: NeverSync;
  hasChunk: (id: string) => boolean;
}

/** The first save of a unit wins (S4, S5). Each accepted intent takes its share of `quota`. */
export function admitUnit({ bases, size }: SaveIntent, current: Unit | undefined, quota: RemainingQuota): SaveVerdict {
  if (current && !bases.includes(current.version)) return 'lost';
  const growth = size - sizeOfContent(current?.content ?? null);
  if (growth > 0 && (size > MAX_SAVED_SITE_BYTES || growth > quota.bytes)) return 'too_large';
  if (!current && quota.units <= 0) return 'too_large';
  quota.bytes -= growth;
  if (!current) quota.units -= 1;
  return 'accepted';
}

/** Decides what a save does to a profile, and alters nothing. */
export function mergeSave(
  changes: readonly UnitChange[],
  context: SaveMergeInput,
): { put: Unit[]; outcomes: SaveOutcome[] } {
  const put = new Map<string, Unit>();
  const quota = { ...context.quota };
  let { kindTotals } = context;
  const outcomes = changes.map((change): SaveOutcome => {
    const { key, bases, version, content } = change;
    const current = put.get(key) ?? context.current.get(key);
    const stays = (verdict: SaveVerdict) => ({ verdict, version: current?.version ?? '' });
    if (!isValid(change, context.neverSync)) return stays('invalid');
    if (current && (current.version === version || agree(current, change))) return stays('accepted');
    // Nothing to delete, and the key could name a host of which the profile may keep no trace.
    if (!current && !content) return stays('accepted');
    const totalsAfter = totalsAfterReplacing(kindTotals, current?.content, content);
    if (exceedsKindLimit(kindTotals, totalsAfter)) return stays('too_large');
    const isComplete = chunksOf(content).every(context.hasChunk);
    const verdict = admitUnit({ key, bases, size: sizeOfContent(content) }, current, isComplete ? quota : { ...quota });
    if (verdict !== 'accepted') return stays(verdict);
    if (!isComplete) return stays('incomplete');
    put.set(key, { key, version, content });
    kindTotals = totalsAfter;
    return { verdict, version };
  });
  return { put: [...put.values()], outcomes };
}

function isNestedDeeper(value: unknown, depth: number): boolean {
  return (
    typeof value === 'object' &&
    !!value &&
    (depth === 0 || Object.values(value).some((inner) => isNestedDeeper(inner, depth - 1)))
  );
}

function isValid({ key, content }: Unit, neverSync: NeverSync): boolean {
  if (!content) return true;
  if (content.kind === 'permissions' && content.rules.some(({ setting }) => isNestedDeeper(setting, MAX_SETTING_DEPTH)))
    return false;
  if (key.length > MAX_KEY_LENGTH || key !== unitKey(content) || (content.kind === 'data' && !isValidManifest(content)))
    return false;
  return fingerprintOfContent(syncablePart(content, neverSync)) === fingerprintOfContent(content);
}

/** Two orbs that made the same password, or deleted the same thing, have no conflict. Site data is never the same. */
function agree(current: Unit, change: Unit): boolean {
  if (change.content && describeKey(change.key).kind === 'data') return false;
  return fingerprintOfContent(current.content) === fingerprintOfContent(change.content);
}
