import { Failure } from '../util/failure.ts';
import type { OrbDependencies } from './dependencies.ts';
import type { BrowserHandle } from './state.ts';

/** How long the link may carry nothing. */
const STALL_MS = 10_000;
/** A link that breaks in the middle of each attempt would otherwise seem to move for ever. */
const MAX_BREAKS = 3;

/** Returns once the server has every change made so far, however slow the link. Throws if it stalls or is down. */
export async function flush(
  { uplink, profiles, conditions }: Pick<OrbDependencies, 'uplink' | 'profiles' | 'conditions'>,
  browser: BrowserHandle | undefined,
): Promise<void> {
  const began = performance.now();
  uplink.retry();
  await Promise.all([browser?.settle(), conditions.until(() => uplink.state.is !== 'connecting', STALL_MS)]);
  const isAcknowledged = profiles.watchPending();
  const isDone = () => !profiles.mayUpload || isAcknowledged();
  const isUp = () => uplink.state.is === 'up';
  for (let breaks = 0; isUp() && !isDone();) {
    const waitedFrom = performance.now();
    await conditions.until(() => isDone() || !isUp(), STALL_MS);
    if (isUp() && uplink.movedAt < waitedFrom) break;
    if (!isUp() && uplink.movedAt > began && ++breaks <= MAX_BREAKS)
      await conditions.until(() => isUp() || isDone(), STALL_MS);
  }
  if (uplink.state.is === 'down') throw uplink.state.reason;
  if (!isUp() || !isDone()) throw new Failure('The server does not answer; check it, then try again.');
}

/** The same, and then saves site data and passwords. */
export async function flushAndSave(
  deps: Pick<OrbDependencies, 'uplink' | 'profiles' | 'saves' | 'conditions'>,
  browser: BrowserHandle | undefined,
): Promise<void> {
  await flush(deps, browser);
  await deps.saves.saveAll();
}
