import type { Change, ObservedValue } from '../../../../shared/model/change.ts';
import type { Item } from '../../../../shared/model/item.ts';
import type { StoredItem } from '../../../../shared/model/site-state.ts';

// L10: the server stores expiry times by its own clock, and Chrome by the orb's. The replica uses the orb's, and shifts
// each expiry as it is received or sent.

/** A smaller difference may be only the time that the server's message took. */
const TOLERANCE_SECONDS = 5;

/** Whole seconds by which the orb's clock is ahead. It stays at `known` while that is close enough. */
export function clockOffset(known: number, serverNow: number, now: number): number {
  const measured = Math.round((now - serverNow) / 1000);
  if (Math.abs(measured) <= TOLERANCE_SECONDS) return 0;
  return Math.abs(measured - known) <= TOLERANCE_SECONDS ? known : measured;
}

function later<T extends { expires?: number }>(expiring: T, seconds: number): T {
  if (expiring.expires === undefined || seconds === 0) return expiring;
  return { ...expiring, expires: Math.round((expiring.expires + seconds) * 1000) / 1000 };
}

const laterItem = (item: Item, seconds: number) => (item.kind === 'cookie' ? later(item, seconds) : item);

export function shiftStoredItem(held: StoredItem, seconds: number): StoredItem {
  return seconds === 0 ? held : { ...held, item: laterItem(held.item, seconds) };
}

export function shiftChange(change: Change, seconds: number): Change {
  if (seconds === 0) return change;
  return {
    ...change,
    before: change.before.map(([key, seen]): [string, ObservedValue] => [key, later(seen, seconds)]),
    operations: change.operations.map(({ old, item, ...rest }) => ({
      ...rest,
      old: old && later(old, seconds),
      item: item && laterItem(item, seconds),
    })),
  };
}
