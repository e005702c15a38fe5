import { ServiceError } from '../../../shared/protocol/errors.ts';
import type { StoreFormat } from '../../../shared/protocol/saves.ts';
import { Failure } from '../../util/failure.ts';
import { causeOf } from '../state/status.ts';
import { ServerAway } from '../transfer/save-api.ts';

/** What a Chrome can open without destroying it (S8). */
export interface Engine {
  chrome: number;
  formats: StoreFormat[];
}

export function isAtLeast(engine: Engine, other: Engine): boolean {
  return engine.chrome >= other.chrome && other.formats.every((format) => engine.formats.includes(format));
}

/** Where a profile's saves come from and go to. */
export interface SaveSetup {
  /** Chrome's user data folder. */
  chromeFolder: string;
  /** Our own record of what that folder has from the server. The two are wiped together. */
  stateFolder: string;
  formats: StoreFormat[];
  profileId: string;
  server: { url: string; token: string };
  neverSync: { hosts: readonly string[]; loopback: boolean };
  readOnly: boolean;
}

export type Task =
  | { type: 'save'; chromePid: number | undefined; digest: string; isLast: boolean }
  | { type: 'restore'; engine: Engine; isServerAway: boolean };

export interface Progress {
  doing: 'saving' | 'restoring';
  bytes: number;
  total: number;
}

/** What a save or a restore needs of the agent while it runs. */
export interface Overseer {
  onProgress(progress: Progress): void;
  /** The site's storage keys whose sign-in records sync live (M12), counting every record written before the call. */
  liveStorageKeys(site: string): Promise<string[]>;
}

/** From the agent to the worker, over the IPC channel: a token must not be a process argument. */
export interface Job {
  setup: SaveSetup;
  task: Task;
}

/** To the worker: a job, or the answer to its oldest `live-keys` question. */
export type Order = Job | { liveStorageKeys: string[] };

export type Report =
  | { type: 'live-keys'; site: string }
  | { type: 'progress'; progress: Progress }
  | { type: 'done'; isTooLarge: boolean }
  | ({ type: 'failed' } & Failed);

interface Failed {
  message: string;
  isServerAway: boolean;
}

export function describeFailure(task: Task['type'], error: unknown): Failed {
  const message =
    error instanceof ServiceError || error instanceof Failure
      ? error.message
      : `The ${task} failed (${causeOf(error)}); put that right and try again.`;
  return { message, isServerAway: error instanceof ServerAway };
}

export const failureOf = ({ message, isServerAway }: Failed) =>
  isServerAway ? new ServerAway(message) : new Failure(message);

export const interrupted = (task: Task['type']) => new Failure(`The ${task} was interrupted; try again.`);
