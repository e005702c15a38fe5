import { isCredential } from '../model/credential.ts';
import { type Item, keyOf } from '../model/item.ts';
import { WHOLE_SITE } from '../model/scope.ts';
import { type Change, type Operation, seen } from './change.ts';
import type { SiteState } from './site-state.ts';

/** What the owner does to a site is an ordinary change, made on its current state so that it meets no conflict. */
export type OwnerChange = (state: SiteState) => Omit<Change, 'id' | 'site'>;

function onCurrentState(state: SiteState, items: Iterable<[string, Item | null]>) {
  const operations = [...items].map(([key, item]): Operation => {
    const held = state.items.get(key);
    return { key, old: held ? seen(held.item) : null, item };
  });
  const before: Change['before'] = [...state.credentials].map(([key, held]) => [key, seen(held.item, held)]);
  return { epoch: state.epoch, before, operations, scope: [WHOLE_SITE] };
}

const removing = (keys: Iterable<string>) => [...keys].map((key): [string, Item | null] => [key, null]);

export const signOutSite: OwnerChange = (state) => ({
  kind: 'sign-out',
  action: 'logout',
  ...onCurrentState(state, removing(state.credentials.keys())),
});

export const forgetSite: OwnerChange = (state) => ({
  kind: 'sign-out',
  action: 'logout',
  ...onCurrentState(state, removing(state.items.keys())),
});

/** Items that include a credential replace the site's sign-in whole. */
export function importItems(items: readonly Item[]): OwnerChange {
  const signsIn = items.some(isCredential);
  return (state) => {
    const next = new Map(signsIn ? removing(state.credentials.keys()) : []);
    for (const item of items) next.set(keyOf(item), item);
    return { kind: 'write', ...(signsIn && { action: 'login' }), ...onCurrentState(state, next) };
  };
}
