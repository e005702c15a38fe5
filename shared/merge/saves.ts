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

/** A deleted unit keeps its key, so keys are limited too. A real one is little more than a host name. */
const MAX_KEY_LENGTH = 512;
/** Chrome treats its whole preferences file as corrupt if it is nested too deeply. */
const MAX_SETTING_DEPTH = 20;

/** How much a profile may still grow. */
export interface RemainingQuota {
  bytes: number;
  units: number;
}

export interface SaveMergeInput {
  /** The profile's current units for the keys that the save changes. */
  current: ReadonlyMap<string, Unit>;
  quota: RemainingQuota;
  kindTotals: KindTotals;
  neverSync: NeverSync;
  hasChunk: (id: string) => boolean;
}

/** The first save of a unit wins (S4, S5). An accepted unit is subtracted from `quota`, which this mutates. */
export function admitUnit({ bases, size }: SaveIntent, current: Unit | undefined, quota: RemainingQuota): SaveVerdict {
  if (current && !bases.includes(current.version)) return 'lost';
  const growth = size - sizeOfContent(current?.content ?? null);
  if (growth > 0 && (size > MAX_SAVED_SITE_BYTES || growth > quota.bytes)) return 'too_large';
  if (!current && quota.units <= 0) return 'too_large';
  quota.bytes -= growth;
  if (!current) quota.units -= 1;
  return 'accepted';
}

/** Decides what a save does to a profile, without mutating anything. */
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
    if (current && (current.version === version || agree(current, change) || isRetry(current, change)))
      return stays('accepted');
    // There is nothing to delete. Store no tombstone either, since the key could name a never-sync host.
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

/** The orb got no answer to this content and sends it again. A new version would make other orbs' later changes lose. */
function isRetry(current: Unit, { bases, content }: UnitChange): boolean {
  if (!bases.slice(1).includes(current.version)) return false;
  const stored = new Set(chunksOf(current.content));
  return (
    fingerprintOfContent(current.content) === fingerprintOfContent(content) &&
    chunksOf(content).every((id) => stored.has(id))
  );
}

/** Two orbs that saved the same content, or deleted the same unit, do not conflict. Site data always conflicts. */
function agree(current: Unit, change: Unit): boolean {
  if (change.content && describeKey(change.key).kind === 'data') return false;
  return fingerprintOfContent(current.content) === fingerprintOfContent(change.content);
}
