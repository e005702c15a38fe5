import { join } from 'node:path';
import { sizeOfContent } from '../../../shared/merge/units.ts';
import { SAVE_FORMAT, type SiteData } from '../../../shared/protocol/saves.ts';
import { readText } from '../../util/files.ts';
import { placeJsonFile } from '../../util/json-file.ts';
import { EMPTY_SUMMARY, explain, type Problem, readSummary, type Summary, writeSummary } from './status.ts';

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

  bases(key: string): string[] {
    const { version, unanswered = [] } = this.entry(key);
    return [version, ...unanswered];
  }

  /** Whether the server may hold something other than this. */
  differs(key: string, print: string): boolean {
    const entry = this.entries.get(key);
    return print !== (entry?.print ?? '') || !!entry?.unanswered;
  }

  get storageKeys(): string[] {
    return [...this.entries.values()].flatMap(({ data }) => data?.buckets.map(({ storageKey }) => storageKey) ?? []);
  }

  get size(): number {
    return [...this.entries.values()].reduce((sum, { data }) => sum + sizeOfContent(data ?? null), 0);
  }

  write(): void {
    if (!this.mayWrite()) throw new Error('it was interrupted');
    const entries = [...this.entries].filter(
      ([, entry]) => entry.version || entry.print || entry.unanswered || entry.problem,
    );
    placeJsonFile(this.path, entries);
    this.summary.problems = entries.flatMap(([key, { problem }]) => (problem ? [explain(key, problem)] : []));
    if (JSON.stringify(this.summary) !== JSON.stringify(readSummary(this.folder)))
      writeSummary(this.folder, this.summary);
  }
}
