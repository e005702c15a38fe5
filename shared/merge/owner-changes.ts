import { type Change, type Operation, observedValue } from '../model/change.ts';
import { isCredential } from '../model/credential.ts';
import { type Item, keyOf } from '../model/item.ts';
import { hostOfKey, isInScope, type Scope, toScope, WHOLE_SITE } from '../model/scope.ts';
import type { SiteState } from '../model/site-state.ts';

/** An owner's action is an ordinary change. It is built from the site's current state, so it never conflicts. */
export type OwnerChange = (state: SiteState) => Omit<Change, 'id' | 'site'>;

function onCurrentState(state: SiteState, items: Iterable<[string, Item | null]>, scope: Scope) {
  const operations = [...items].map(([key, item]): Operation => {
    const stored = state.items.get(key);
    return { key, old: stored ? observedValue(stored.item) : null, item };
  });
  const before: Change['before'] = [...state.credentials].map(([key, stored]) => [
    key,
    observedValue(stored.item, stored),
  ]);
  return { epoch: state.epoch, before, operations, scope: [...scope] };
}

const removing = (keys: Iterable<string>, scope: Scope) =>
  [...keys].filter((key) => isInScope(scope, key)).map((key): [string, Item | null] => [key, null]);

export function signOutOf(scope: Scope): OwnerChange {
  return (state) => ({
    kind: 'sign-out',
    action: 'logout',
    ...onCurrentState(state, removing(state.credentials.keys(), scope), scope),
  });
}

export function forgetAllOf(scope: Scope): OwnerChange {
  return (state) => ({
    kind: 'sign-out',
    action: 'logout',
    ...onCurrentState(state, removing(state.items.keys(), scope), scope),
  });
}

/** Removes items with a plain write, which does not count as a sign-out. */
export function removeItems(isUnwanted: (item: Item) => boolean): OwnerChange {
  return (state) => {
    const unwanted = [...state.items].flatMap(([key, { item }]) => (isUnwanted(item) ? key : []));
    return { kind: 'write', ...onCurrentState(state, removing(unwanted, [WHOLE_SITE]), [WHOLE_SITE]) };
  };
}

/** Returns the hosts for which these items contain a credential, in the notation of `Scope`. */
export function hostsSignedInBy(items: readonly Item[]): string[] {
  return [...new Set(items.filter(isCredential).map((item) => hostOfKey(keyOf(item))))].sort();
}

/**
 * Imported credentials replace all credentials of their host (H5). A sibling host keeps its own credentials, even if
 * the import includes a cookie that it shares.
 */
export function importItems(items: readonly Item[]): OwnerChange {
  const hosts = hostsSignedInBy(items);
  const bare = (host: string) => host.replace(/^\./, '');
  const brought = new Set(hosts.map(bare));
  return (state) => {
    const replaced = [...state.credentials.keys()].filter((key) => brought.has(bare(hostOfKey(key))));
    const next = new Map(removing(replaced, [WHOLE_SITE]));
    for (const item of items) next.set(keyOf(item), item);
    return {
      kind: 'write',
      ...(hosts.length > 0 && { action: 'login' }),
      ...onCurrentState(state, next, toScope(hosts)),
    };
  };
}
