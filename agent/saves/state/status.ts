import { describeKey } from '../../../shared/merge/units.ts';
import type { Problem } from './unit-state.ts';

export interface SaveProblem {
  /** Null for a bookmark, and when a whole file of Chrome's is at fault. */
  site: string | null;
  kind: string;
  reason: Problem['reason'];
  message: string;
}

/** The `saves` field of `amp-profile status --json`. */
export interface SaveStatus {
  /** The last save that changed something. `size` is the uncompressed size of all site data that this orb has saved or restored. */
  lastSave: { at: string; size: number; sentBytes: number; sentChunks: number; pausedMs: number } | null;
  problems: SaveProblem[];
  /** The last attempt left something unsaved that a later one could still save. */
  failed: boolean;
}

export const isSaveFailure = ({ reason }: SaveProblem) => reason === 'too_large' || reason === 'save_failed';

export function describeProblem(key: string, { reason, detail }: Problem): SaveProblem {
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

/** Describes an error without its path, which would hold a site's name. */
export function causeOf(error: unknown): string {
  const { code, syscall, message } = error as NodeJS.ErrnoException;
  if (code === 'ENOSPC' || code === 'EDQUOT' || code === 'SQLITE_FULL') return 'the disk is full';
  return syscall ? `${code} on ${syscall}` : (message.split('\n')[0] ?? '').replace(/\.$/, '');
}
