import { join } from 'node:path';
import { sizeOfContent } from '../../shared/merge/units.ts';
import { SAVE_FORMAT, type SiteData } from '../../shared/protocol/saves.ts';
import { readText } from '../disk/files.ts';
import { placeJsonFile } from '../disk/json-file.ts';
import { EMPTY_SUMMARY, explain, type Problem, readSummary, type Summary, writeSummary } from './summary.ts';

/** The version of a unit from which Chrome's folder descends. Only a save on top of it can be accepted. */
export interface Entry {
  version: string;
  print: string;
  /** Versions that were sent without an answer. The server may hold any of them. */
  unanswered?: string[];
  data?: SiteData;
  /** The state of the site's files when they held `data`. */
  stamps?: Record<string, string>;
  problem?: Problem;
}

/** Until the next restore, Chrome's files say nothing about such a unit that the server could accept. */
export const isSettled = (entry: Entry | undefined) =>
  ['lost', 'held_back', 'restore_failed', 'evicted'].includes(entry?.problem?.reason ?? '');

/** What this orb's folder has of each unit. */
export class Ledger {
  readonly entries: Map<string, Entry>;
  readonly summary: Summary;
  /** No restore has ever finished in this folder. */
  readonly isNew: boolean;
  /** A file that held some of the entries is gone. Chrome would make it anew, empty, so its next start needs a restore. */
  lacksFile = false;
  private readonly path: string;

  constructor(
    private readonly folder: string,
    private readonly mayWrite: () => boolean,
  ) {
    this.path = join(folder, `ledger-${SAVE_FORMAT}.json`);
    this.entries = new Map(JSON.parse(readText(this.path) ?? '[]') as [string, Entry][]);
    const summary = readSummary(folder);
    this.isNew = !summary;
    this.summary = summary ?? { ...EMPTY_SUMMARY };
  }

  entry(key: string): Entry {
    const entry = this.entries.get(key) ?? { version: '', print: '' };
    this.entries.set(key, entry);
    return entry;
  }

  keysOf(kind: string): string[] {
    return [...this.entries.keys()].filter((key) => key.startsWith(`${kind} `));
  }

  /** Call when Chrome has no file for units of this kind. */
  noteMissing(kind: string): void {
    this.lacksFile ||= this.keysOf(kind).some((key) => this.entry(key).print);
  }

  bases(key: string): string[] {
    const { version, unanswered = [] } = this.entry(key);
    return [version, ...unanswered];
  }

  /** Whether the server may hold something other than this. */
  differs(key: string, print: string): boolean {
    const entry = this.entries.get(key);
    return print !== (entry?.print ?? '') || !!entry?.unanswered;
  }

  get size(): number {
    return [...this.entries.values()].reduce((sum, { data }) => sum + sizeOfContent(data ?? null), 0);
  }

  write(): void {
    this.writeEntries();
    this.summary.problems = [...this.entries].flatMap(([key, { problem }]) => (problem ? [explain(key, problem)] : []));
    writeSummary(this.folder, this.summary);
  }

  writeEntries(): void {
    if (!this.mayWrite()) throw new Error('it was interrupted');
    const entries = [...this.entries].filter(
      ([, entry]) => entry.version || entry.print || entry.unanswered || entry.problem,
    );
    placeJsonFile(this.path, entries);
  }
}
