import { ServiceError } from '../../../shared/protocol/errors.ts';
import { Failure } from '../../util/failure.ts';
import type { RestoreOptions } from '../restore/restore.ts';
import type { Progress } from '../save/context.ts';
import type { SaveOptions } from '../save/save.ts';
import type { SaveSetup } from '../state/setup.ts';
import { causeOf } from '../state/status.ts';
import { isServerAway } from '../transfer/save-api.ts';

/** It travels over the IPC channel, since the token in `setup` must not be a process argument. */
export type Job = { setup: SaveSetup; chromePid?: number } & (
  | ({ type: 'save' } & SaveOptions)
  | ({ type: 'restore' } & RestoreOptions)
);

export type ToWorker = Job | { type: 'live-keys'; id: number; storageKeys: string[] };

export type JobResult = { type: 'done'; residentBytes: number } | JobFailure;
export type FromWorker =
  JobResult | { type: 'progress'; progress: Progress } | { type: 'live-keys'; id: number; site: string };

interface JobFailure {
  type: 'failed';
  message: string;
  isServerAway: boolean;
}

export function encodeFailure(job: Job, error: unknown): JobFailure {
  const isForUser = error instanceof ServiceError || error instanceof Failure;
  const message = isForUser
    ? error.message
    : `The ${job.type} failed (${causeOf(error)}); put that right and try again.`;
  return { type: 'failed', message, isServerAway: isServerAway(error) };
}

export const decodeFailure = ({ message, isServerAway }: JobFailure) =>
  isServerAway ? new ServiceError('unavailable', message) : new Failure(message);

export const interrupted = (job: Job) => new Failure(`The ${job.type} was interrupted; try again.`);
