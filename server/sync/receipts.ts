import type { StoredReceipt } from './interfaces.ts';

/** For each thread and site. An orb has one change in flight there; the rest is for clones and rewinds. */
const MAX_RECEIPTS = { ofConnection: 3, inAll: 12 };

/** The connection with the most receipts gives up its oldest, so that a busy clone cannot push out a silent one's. */
export function withReceipt(kept: readonly StoredReceipt[], added: StoredReceipt): StoredReceipt[] {
  const all = [...kept, added];
  const counts = all.map(([, connection]) => all.filter(([, other]) => other === connection).length);
  const most = Math.max(...counts);
  return most > MAX_RECEIPTS.ofConnection || all.length > MAX_RECEIPTS.inAll
    ? all.toSpliced(counts.indexOf(most), 1)
    : all;
}
