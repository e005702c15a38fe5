import type { Cookie, Item } from '../../../shared/model/item.ts';
import { NeverSync } from '../../../shared/model/never-sync.ts';

/** X3: what the profile gave this orb of hosts that have been excluded since, and that Chrome still has. */
export interface Withdrawal {
  cookies: Cookie[];
  storageKeys: string[];
}

/** Adds what belongs to these hosts. `savedStorageKeys` are those of the site data that came with the profile. */
export function withdrawing(
  earlier: Withdrawal | undefined,
  hosts: readonly string[],
  items: readonly Item[],
  savedStorageKeys: readonly string[],
): Withdrawal {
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
