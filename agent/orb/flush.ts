import { Failure } from '../failure.ts';
import type { Orb } from './orb.ts';

const FLUSH_MS = 10_000;

/** Returns once the server has every change made so far, and throws if it cannot be reached. */
export async function flush(orb: Orb): Promise<void> {
  const { uplink, conditions } = orb;
  uplink.retry();
  await Promise.all([orb.browser?.settle(), conditions.until(() => uplink.state.is !== 'connecting', FLUSH_MS)]);
  const isDone = orb.holding && orb.holdings.mayHandIn ? orb.holding.replica.server.watchPending() : () => true;
  await conditions.until(() => isDone() || uplink.state.is !== 'up', FLUSH_MS);
  if (uplink.state.is === 'down') throw uplink.state.reason;
  if (uplink.state.is !== 'up' || !isDone()) throw new Failure('The server does not answer; check it, then try again.');
}

/** The same, with all the site data that the server would ever take. */
export async function flushAndSave(orb: Orb): Promise<void> {
  await flush(orb);
  await orb.saving.saveAll();
}
