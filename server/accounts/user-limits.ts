import { MAX_LIVE_THREADS, MAX_PROFILES } from '../../shared/model/user-limits.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Tables } from '../store/store.ts';

export async function checkProfileLimit({ profiles }: Tables, ownerId: string): Promise<void> {
  if ((await profiles.count(ownerId)) < MAX_PROFILES) return;
  throw new ServiceError('too_large', `A user can have at most ${MAX_PROFILES} profiles; delete one first.`);
}

export async function checkThreadLimit({ threads }: Tables, ownerId: string): Promise<void> {
  if ((await threads.countLive(ownerId)) < MAX_LIVE_THREADS) return;
  throw new ServiceError(
    'too_large',
    `A user can have at most ${MAX_LIVE_THREADS.toLocaleString('en')} live threads; archive or delete one first.`,
  );
}
