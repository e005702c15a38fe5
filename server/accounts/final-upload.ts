import { setTimeout as sleep } from 'node:timers/promises';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Store } from '../store/store.ts';
import { hasFinalUpload } from './guard.ts';

/** Shorter than the time-out of the client and of any usual proxy. */
const WAIT_MS = 45_000;
/** A running orb reconnects within this time after its socket closes. */
const RECONNECT_MS = 3000;
const POLL_MS = 100;

/** Waits until a thread's orb has finished its final upload or has gone offline. The orb may be on any node. */
export async function awaitFinalUpload(store: Store, ownerId: string, threadId: string): Promise<void> {
  const isSaving = async () => {
    const thread = await store.tables.threads.find(ownerId, threadId);
    return !!thread && hasFinalUpload(thread);
  };
  if (!(await isSaving())) return;
  await store.bus.publish('awaited', { threadId });
  const began = performance.now();
  for (let onlineAt = began; await isSaving(); await sleep(POLL_MS)) {
    if ((await store.presence.of([threadId])).has(threadId)) onlineAt = performance.now();
    else if (performance.now() - onlineAt > RECONNECT_MS) return;
    if (performance.now() - began > WAIT_MS) {
      throw new ServiceError(
        'profile_clearing',
        'The orb is still saving, so the thread is only archived for now; try again when it has finished, or discard what is unsaved.',
      );
    }
  }
}
