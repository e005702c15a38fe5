import { expiryOf, type Item, isExpired, keyOf } from '../../../../shared/model/item.ts';
import type { Write } from '../evidence/burst.ts';
import type { KeyStates } from './key-states.ts';

/** A read of part of Chrome: every item that it holds among the keys that `covers` accepts. */
export interface ChromeScan {
  items: readonly Item[];
  covers(key: string): boolean;
}

/** The writes that lead from the known values of one site to those that a scan found. Only values are compared. */
export function differences(
  keyStates: KeyStates,
  found: readonly Item[],
  covers: ChromeScan['covers'],
  now: number,
): Write[] {
  const byKey = new Map(found.map((item) => [keyOf(item), item]));
  const writes: Write[] = [];
  for (const [key, item] of byKey) {
    if (keyStates.get(key).chrome?.value !== item.value) writes.push({ key, item });
  }
  for (const [key, { chrome, missing }] of keyStates.all) {
    if (!chrome || missing || byKey.has(key) || !covers(key)) continue;
    writes.push(isExpired(expiryOf(chrome), now) ? { key, item: null, isDropped: true } : { key, item: null });
  }
  // The agent's own writes go first, so that a sign-out also ends the sign-in that they delivered.
  return [...writes.filter((write) => keyStates.isEcho(write)), ...writes.filter((write) => !keyStates.isEcho(write))];
}
