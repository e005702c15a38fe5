import type { SaveStatus } from '../saves/summary.ts';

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
}

/** What the user should know of an orb that has stopped and is about to be wiped. */
export function finalReport({ pending, saves, problems, notices = [] }: Status): string[] {
  const isLost = pending > 0 || saves.failed;
  const ofSaving = isLost
    ? [...problems, 'Some changes could not be saved and are lost; check the sign-ins that they touched.']
    : saves.problems.map(({ message }) => message);
  return [...new Set([...notices, ...ofSaving])];
}
