import type { SaveStatus } from '../saves/state/status.ts';

export interface Status {
  running: boolean;
  /** Chrome runs with the chosen profile. */
  ready: boolean;
  connected: boolean;
  profile: string | null;
  readOnly: boolean;
  /** Read-only, but renewed tokens are handed back (P8). */
  renew?: boolean;
  cdpUrl: string;
  /** Changes that the server has not acknowledged. */
  pending: number;
  saves: SaveStatus;
  threadId?: string;
  pid?: number;
  chromePid?: number;
  /** What is wrong at the moment, each in one sentence. */
  problems: string[];
  /** Those of `problems` that can explain why a job failed, such as a renewal that was refused. */
  notices?: string[];
  /** Some of `pending` is not on the disk, so it ends with the agent. */
  isQueueInMemory?: boolean;
  /** Changes that are not in `pending` and will never be sent: they are past a limit, or were wiped with a profile. */
  hasUnsendable?: boolean;
}

export const QUEUE_LOST =
  'Some changes could be neither sent nor stored and are lost; free some disk space, and check the sign-ins that they touched.';

/** What the user should know of an orb that has stopped and is about to be wiped, and whether that loses changes (D8). */
export function finalReport(status: Status): { lines: string[]; isLost: boolean } {
  const { pending, saves, problems, notices = [], hasUnsendable = false } = status;
  const isLost = pending > 0 || saves.failed || hasUnsendable;
  const ofSaving = isLost
    ? [...problems, 'Some changes could not be saved and are lost; check the sign-ins that they touched.']
    : saves.problems.map(({ message }) => message);
  return { lines: [...new Set([...notices, ...ofSaving])], isLost };
}
