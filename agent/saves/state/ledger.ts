import { fingerprintOfContent, sizeOfContent } from '../../../shared/merge/units.ts';
import type { SaveOutcome, SaveVerdict, SiteData, Unit, UnitContent } from '../../../shared/protocol/saves.ts';
import { causeOf } from './status.ts';
import type { UnitState } from './unit-state.ts';
import { fromProblem, isIncomplete, isUnsaved, type Problem, TRACKED, toProblem } from './unit-state.ts';

/** The stamps of a site's files, by their names in a listing. */
export type Stamps = Record<string, string>;

export interface LedgerEntry {
  readonly state: UnitState;
  /** The server's version from which Chrome's copy descends. The server accepts only a save that is based on its current one. */
  readonly version: string;
  /** The fingerprint of that version's content. Empty if it has none. */
  readonly fingerprint: string;
  /** Versions that were committed without an answer. The server may hold any of them. */
  readonly unanswered?: string[];
  /** For a site: that version's manifest, and the stamps that its files had when they last matched it. */
  readonly data?: SiteData;
  readonly stamps?: Stamps;
}

export type StoredEntry = Omit<LedgerEntry, 'state' | 'fingerprint'> & { print: string; problem?: Problem };

/** A unit that differs from the ledger, as a commit sends it. Null content is a deletion. */
export interface LocalChange {
  key: string;
  content: UnitContent | null;
  stamps?: Stamps;
}

const UNKNOWN: LedgerEntry = { state: TRACKED, version: '', fingerprint: '' };
const MAX_UNANSWERED = 50;
const REFUSED: Record<Exclude<SaveVerdict, 'accepted'>, UnitState> = {
  lost: { tag: 'lost' },
  too_large: { tag: 'too_large' },
  invalid: { tag: 'save_failed', cause: 'the server does not keep such data' },
  incomplete: { tag: 'save_failed', cause: 'the server lost a chunk' },
};

/** What Chrome's folder has of each unit. Entries change only through the transitions below. `SaveState` stores it. */
export class Ledger {
  private readonly entries = new Map<string, LedgerEntry>();

  constructor(stored: [string, StoredEntry][]) {
    for (const [key, { print, problem, ...rest }] of stored)
      this.entries.set(key, { ...rest, fingerprint: print, state: fromProblem(problem) });
  }

  toStored(): [string, StoredEntry][] {
    return [...this.entries].flatMap(([key, { state, fingerprint, ...rest }]): [string, StoredEntry][] => {
      const problem = toProblem(state);
      const isEmpty = !rest.version && !fingerprint && !rest.unanswered && !problem;
      return isEmpty ? [] : [[key, { ...rest, print: fingerprint, problem }]];
    });
  }

  get(key: string): LedgerEntry {
    return this.entries.get(key) ?? UNKNOWN;
  }

  keysOfKind(kind: UnitContent['kind']): string[] {
    return [...this.entries.keys()].filter((key) => key.startsWith(`${kind} `));
  }

  keysInState(tag: UnitState['tag']): string[] {
    return [...this.entries].flatMap(([key, { state }]) => (state.tag === tag ? key : []));
  }

  /** The versions on which a save of this unit may be based. */
  bases(key: string): string[] {
    const { version, unanswered = [] } = this.get(key);
    return [version, ...unanswered];
  }

  /** Whether the server may have something other than this content from us. */
  differsFrom(key: string, content: UnitContent | null): boolean {
    const { fingerprint, unanswered } = this.get(key);
    return !!unanswered || fingerprint !== fingerprintOfContent(content);
  }

  /** Whether the server may have content for this unit, so that its absence here would be saved as a deletion. */
  mayBeOnServer(key: string): boolean {
    return this.differsFrom(key, null);
  }

  get sites(): SiteData[] {
    return [...this.entries.values()].flatMap(({ data }) => data ?? []);
  }

  get size(): number {
    return this.sites.reduce((sum, data) => sum + sizeOfContent(data), 0);
  }

  /**
   * Forgets a unit that is missing here for a reason other than a deletion: this orb excludes its host, its file is
   * gone, or it is withheld from an older Chrome. No save then deletes it on the server, and a restore may bring it back.
   */
  untrack(key: string): void {
    this.entries.delete(key);
  }

  // Transitions of a save.

  saveStarted(): void {
    for (const [key, { state }] of this.entries) if (isUnsaved(state)) this.update(key, { state: TRACKED });
  }

  /** Chrome touched the site's files, but their records are the same. */
  foundUnchanged(key: string, stamps: Stamps): void {
    this.update(key, { stamps });
  }

  /** The unit cannot be saved or restored as it is. */
  found(key: string, tag: 'evicted' | 'corrupt' | 'needs_restore'): void {
    this.update(key, { state: { tag } });
  }

  saveFailed(key: string, error: unknown): void {
    this.update(key, { state: { tag: 'save_failed', cause: causeOf(error) } });
  }

  saveRefused(key: string, verdict: keyof typeof REFUSED): void {
    this.update(key, { state: REFUSED[verdict] });
  }

  /** This must be on disk before the commit is sent, in case the answer never arrives. */
  commitStarted(key: string, version: string): void {
    this.update(key, { unanswered: [...(this.get(key).unanswered ?? []), version].slice(-MAX_UNANSWERED) });
  }

  commitAnswered({ key, content, stamps }: LocalChange, { verdict, version }: SaveOutcome): void {
    if (verdict === 'accepted') {
      this.adopt({ key, version, content }, TRACKED, stamps);
      return;
    }
    const earlier = verdict === 'lost' ? [] : (this.get(key).unanswered?.slice(0, -1) ?? []);
    this.update(key, { state: REFUSED[verdict], unanswered: earlier.length > 0 ? earlier : undefined });
    // The server lacks chunks of the base version, so the next save must not build on its manifest.
    if (verdict === 'incomplete') this.update(key, { data: undefined, stamps: undefined });
  }

  // Transitions of a restore.

  /** The server's list shows which unanswered commits arrived. A unit that is not in the list is untracked. */
  restoreStarted(units: Unit[]): void {
    const byKey = new Map(units.map((unit) => [unit.key, unit]));
    for (const [key, { state, unanswered }] of this.entries) {
      const unit = byKey.get(key);
      if (!unit) this.untrack(key);
      else if (unanswered?.includes(unit.version)) this.adopt(unit, isIncomplete(state) ? state : TRACKED);
      else this.update(key, { unanswered: undefined, state: state.tag === 'replaced' ? TRACKED : state });
    }
  }

  heldBack(key: string, writer: string): void {
    this.update(key, { state: { tag: 'held_back', writer } });
  }

  restoreFailed(key: string, error: unknown): void {
    this.update(key, { state: { tag: 'restore_failed', cause: causeOf(error) } });
  }

  /** This must be on disk before the site's files are removed, so that a crash does not look like a deletion. */
  installStarted(key: string): void {
    this.entries.set(key, { ...UNKNOWN, state: { tag: 'restoring' } });
  }

  /** `overwritten` says what the server's version has replaced, if the user should hear of it. */
  restored(unit: Unit, overwritten: 'change' | 'damage' | undefined, stamps?: Stamps): void {
    this.adopt(unit, overwritten ? { tag: 'replaced', wasDamaged: overwritten === 'damage' } : TRACKED, stamps);
  }

  private adopt({ key, version, content }: Unit, state: UnitState, stamps?: Stamps): void {
    const data = content?.kind === 'data' ? content : undefined;
    this.entries.set(key, { state, version, fingerprint: fingerprintOfContent(content), data, stamps });
  }

  private update(key: string, fields: Partial<LedgerEntry>): void {
    this.entries.set(key, { ...this.get(key), ...fields });
  }
}
