import type { KeptReceipt } from './ports.ts';

/** For each thread and site. An orb has one change in flight there; the rest is for clones and rewinds. */
const KEPT_RECEIPTS = 12;

/** The connection with the most receipts gives up its oldest, so that a busy clone cannot push out a silent one's. */
export function withReceipt(kept: readonly KeptReceipt[], added: KeptReceipt): KeptReceipt[] {
  const all = [...kept, added];
  if (all.length <= KEPT_RECEIPTS) return all;
  const counts = new Map<string, number>();
  for (const [, connection] of all) counts.set(connection, (counts.get(connection) ?? 0) + 1);
  const most = Math.max(...counts.values());
  all.splice(
    all.findIndex(([, connection]) => counts.get(connection) === most),
    1,
  );
  return all;
}
