import type { SaveStatus } from '../saves/summary.ts';

export interface Status {
  running: boolean;
  /** Chrome runs with the chosen profile. */
  ready: boolean;
  connected: boolean;
  profile: string | null;
  readOnly: boolean;
  cdpUrl: string;
  /** Changes that the server has not acknowledged. */
  pending: number;
  saves: SaveStatus;
  threadId?: string;
  pid?: number;
  chromePid?: number;
  /** What is wrong at the moment, each in one sentence. */
  problems: string[];
}
