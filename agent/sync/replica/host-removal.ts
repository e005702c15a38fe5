import type { Cookie, Item } from '../../../shared/model/item.ts';
import { NeverSync } from '../../../shared/model/never-sync.ts';

/** X3: the data of newly excluded hosts that has yet to be removed from Chrome. */
export interface HostRemoval {
  cookies: Cookie[];
  storageKeys: string[];
}

/** Adds what belongs to these hosts. `savedStorageKeys` are those of the site data that came with the profile. */
export function planHostRemoval(
  earlier: HostRemoval | undefined,
  hosts: readonly string[],
  items: readonly Item[],
  savedStorageKeys: readonly string[],
): HostRemoval {
  const excluded = new NeverSync(hosts);
  const storageKeys = [
    ...items.flatMap((item) => (item.kind === 'cookie' ? [] : item.storageKey)),
    ...savedStorageKeys,
  ];
  const cookies = items.filter((item) => item.kind === 'cookie').filter((cookie) => excluded.excludes(cookie));
  return {
    cookies: [...(earlier?.cookies ?? []), ...cookies.map((cookie) => ({ ...cookie, value: '-' }))],
    storageKeys: [
      ...new Set([...(earlier?.storageKeys ?? []), ...storageKeys.filter((key) => excluded.excludesStorageKey(key))]),
    ],
  };
}
