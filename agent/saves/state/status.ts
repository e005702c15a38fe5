import { join } from 'node:path';
import { describeKey } from '../../../shared/merge/units.ts';
import { readText } from '../../util/files.ts';
import { placeJsonFile } from '../../util/json-file.ts';
import type { Engine } from '../worker/messages.ts';

export interface Problem {
  reason: 'lost' | 'replaced' | 'held_back' | 'too_large' | 'save_failed' | 'restore_failed' | 'evicted';
  detail?: string;
}

export const DAMAGED: Problem = { reason: 'restore_failed', detail: 'its files here are damaged or gone' };

export interface SaveProblem {
  /** Null for a bookmark, and when a whole file of Chrome's is at fault. */
  site: string | null;
  kind: string;
  reason: Problem['reason'];
  message: string;
}

export interface SaveStatus {
  /** The last save that changed something. `size` is all that the folder has in the profile, unpacked. */
  lastSave: { at: string; size: number; sentBytes: number; sentChunks: number; pausedMs: number } | null;
  problems: SaveProblem[];
  /** The last attempt left something unsaved that a later one could still save. */
  failed: boolean;
}

/** The little that the agent itself needs of the ledger, so that it never has to load that. */
export interface Summary extends Omit<SaveStatus, 'failed'> {
  /** The state of each file of passwords, bookmarks or permissions, by its name, when it last held nothing unsaved. */
  savedFiles?: Record<string, string | undefined>;
  /** The Chrome that the folder's site data is fit for. Null while it has none. */
  engine: Engine | null;
}

export const EMPTY_SUMMARY: Summary = { engine: null, lastSave: null, problems: [] };

export function readSummary(stateFolder: string): Summary | undefined {
  const text = readText(join(stateFolder, 'summary.json'));
  return text === undefined ? undefined : (JSON.parse(text) as Summary);
}

export function writeSummary(stateFolder: string, summary: Summary): void {
  placeJsonFile(join(stateFolder, 'summary.json'), summary);
}

const PROBLEMS_SPELLED_OUT = 10;

export function saveStatus(stateFolder: string): { saves: SaveStatus; problems: string[] } {
  const { lastSave, problems } = readSummary(stateFolder) ?? EMPTY_SUMMARY;
  const messages = [...new Set(problems.map(({ message }) => message))];
  const more = messages.splice(PROBLEMS_SPELLED_OUT).length;
  if (more > 0) messages.push(`Saves have ${more} more problems; see "amp-profile status --json".`);
  return { saves: { lastSave, problems, failed: problems.some(isUnsaved) }, problems: messages };
}

/** Whether the folder holds something that a later save could still bring to the server. */
export const isUnsaved = ({ reason }: { reason: Problem['reason'] }) =>
  reason === 'too_large' || reason === 'save_failed';

export function explain(key: string, { reason, detail }: Problem): SaveProblem {
  const { kind, site } = describeKey(key);
  const what = site ? `the ${kind} of ${site}` : kind === 'bookmark' ? 'a bookmark' : `Chrome's ${kind}`;
  const message = {
    lost: `The profile got another change to ${what} first, so this orb's is not saved; restart its Chrome to get the profile's.`,
    replaced: detail
      ? `The profile has replaced ${what} in this orb, where it was damaged; make any later change again if you need it.`
      : `The profile got another change to ${what} first, and it has replaced this orb's; make yours again if you need it.`,
    held_back: `This Chrome would destroy ${what}, which ${detail} wrote, so it is neither restored nor saved here; use such a Chrome.`,
    evicted: `Chrome may have dropped ${what} because the disk is nearly full, so the profile keeps it; free some space and restart the agent.`,
    too_large: `Could not save ${what}, as it is past a limit on saves; clear it in Chrome, or make room with "amp-profile forget".`,
    save_failed: `Could not save ${what} (${detail}); put that right and run "amp-profile save".`,
    restore_failed: `Could not restore ${what} (${detail}); restart the agent to try again, or drop it with "amp-profile forget".`,
  }[reason];
  return { site: site ?? null, kind, reason, message };
}

/** A cause without the path in it, which would hold a site's name. */
export function causeOf(error: unknown): string {
  const { code, syscall, message } = error as NodeJS.ErrnoException;
  if (code === 'ENOSPC' || code === 'EDQUOT' || code === 'SQLITE_FULL') return 'the disk is full';
  return syscall ? `${code} on ${syscall}` : (message.split('\n')[0] ?? '').replace(/\.$/, '');
}
