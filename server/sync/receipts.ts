import type { StoredReceipt } from './interfaces.ts';

/** Limits per thread and site. An orb has one change in flight per site; the rest is for clones and rewound orbs. */
const MAX_RECEIPTS = { ofConnection: 3, inAll: 12 };

/**
 * Adds a receipt. Past a limit, the connection with the most receipts loses its oldest, so that a busy clone cannot
 * evict the receipt of a quiet one.
 */
export function withReceipt(kept: readonly StoredReceipt[], added: StoredReceipt): StoredReceipt[] {
  const all = [...kept, added];
  const counts = all.map(([, connection]) => all.filter(([, other]) => other === connection).length);
  const most = Math.max(...counts);
  return most > MAX_RECEIPTS.ofConnection || all.length > MAX_RECEIPTS.inAll
    ? all.toSpliced(counts.indexOf(most), 1)
    : all;
}
