import { expiryOf, type Item, isExpired, keyOf } from '../../../shared/model/item.ts';
import type { Write } from './burst.ts';
import type { Slots } from './slots.ts';

/** A look at part of Chrome: every item that it holds among the keys that `covers` accepts. */
export interface Survey {
  items: readonly Item[];
  covers(key: string): boolean;
}

/** The writes that would explain how one site's record became what a survey found. Only values count. */
export function differences(slots: Slots, found: readonly Item[], covers: Survey['covers'], now: number): Write[] {
  const byKey = new Map(found.map((item) => [keyOf(item), item]));
  const writes: Write[] = [];
  for (const [key, item] of byKey) {
    if (slots.get(key).chrome?.value !== item.value) writes.push({ key, item });
  }
  for (const [key, { chrome, missing }] of slots.all) {
    if (!chrome || missing || byKey.has(key) || !covers(key)) continue;
    writes.push(isExpired(expiryOf(chrome), now) ? { key, item: null, lapsed: true } : { key, item: null });
  }
  // With the agent's own writes first, a sign-out counts against the sign-in that they brought.
  return [...writes.filter((write) => slots.isEcho(write)), ...writes.filter((write) => !slots.isEcho(write))];
}
