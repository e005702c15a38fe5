import * as z from 'zod';
import type { Cookie, Item } from '../model/item.ts';
import { type DatabaseRecord, isRecordMark } from '../model/record.ts';
import { parseStorageKey } from '../model/storage-key.ts';
import type { Skipped } from '../protocol/transfers.ts';
import { addJsonCookies } from './cookie-json.ts';
import type { Imported } from './imported.ts';
import { addDatabases, stateDatabases } from './playwright-databases.ts';

const List = z.array(z.unknown()).nullish();

/** Playwright's `storageState`, and agent-browser's state. */
export const StateFile = z
  .object({ cookies: List, origins: List, credentials: List })
  .refine(({ cookies, origins }) => cookies || origins);

const Origin = z.object({
  origin: z.url({ protocol: /^https?$/ }),
  localStorage: List,
  sessionStorage: List,
  indexedDB: List,
  opfs: List,
});
const StorageEntry = z.object({ name: z.string(), value: z.string() });

const NOT_IMPORTED = {
  sessionStorage: ['sessionStorage', 'it belongs to one tab'],
  opfs: ['origin-private files', 'they cannot be imported'],
} as const;

export function readState(state: z.infer<typeof StateFile>, now: number): Imported {
  const imported: Imported = { format: 'playwright', items: [], passwords: [], skipped: [] };
  const skip = (what: string, reason: string) => imported.skipped.push({ what, reason });
  addJsonCookies(imported, state.cookies ?? [], now);
  if (state.credentials?.length) skip(`passkeys (${state.credentials.length})`, 'a profile holds none');

  for (const [index, given] of state.origins?.entries() ?? []) {
    const { data } = Origin.safeParse(given);
    if (!data) {
      skip(`origin number ${index + 1}`, 'it is not a web origin with lists of entries');
      continue;
    }
    const { origin } = new URL(data.origin);
    data.localStorage?.forEach((each, number) => {
      const entry = StorageEntry.safeParse(each).data;
      if (entry) imported.items.push({ kind: 'entry', storageKey: `${origin}/`, ...entry });
      else skip(`entry number ${number + 1} of ${origin}`, 'its name or its value is not a string');
    });
    addDatabases(imported, origin, data.indexedDB ?? []);
    for (const [field, [what, reason]] of Object.entries(NOT_IMPORTED)) {
      const count = data[field as keyof typeof NOT_IMPORTED]?.length;
      if (count) skip(`${what} of ${origin} (${count})`, reason);
    }
  }
  return imported;
}

function stateCookie({ name, value, domain, path, expires = -1, httpOnly, secure, sameSite, partitionKey }: Cookie) {
  // Playwright reads a missing ancestor flag as true.
  const partition = partitionKey && {
    partitionKey: partitionKey.topLevelSite,
    _crHasCrossSiteAncestor: partitionKey.hasCrossSiteAncestor,
  };
  return { name, value, domain, path, expires, httpOnly, secure, sameSite, ...partition };
}

export function writeState(items: readonly Item[]): { text: string; skipped: Skipped[] } {
  const origins = new Map<string, { localStorage: z.infer<typeof StorageEntry>[]; records: DatabaseRecord[] }>();
  const skipped: Skipped[] = [];
  for (const item of items) {
    if (item.kind === 'cookie' || isRecordMark(item)) continue;
    const stored = origins.get(item.storageKey) ?? { localStorage: [], records: [] };
    origins.set(item.storageKey, stored);
    item.kind === 'record'
      ? stored.records.push(item)
      : stored.localStorage.push({ name: item.name, value: item.value });
  }
  const state = {
    cookies: items.flatMap((item) => (item.kind === 'cookie' ? stateCookie(item) : [])),
    origins: [...origins].flatMap(([storageKey, { localStorage, records }]) => {
      const origin = parseStorageKey(storageKey)?.origin;
      if (storageKey === `${origin}/`)
        return { origin, localStorage, ...(records.length > 0 && { indexedDB: stateDatabases(records, skipped) }) };
      skipped.push({
        what: `storage of ${origin} in a frame (${localStorage.length + records.length})`,
        reason: 'the format has no partitions for it',
      });
      return [];
    }),
  };
  return { text: `${JSON.stringify(state, null, 2)}\n`, skipped };
}
