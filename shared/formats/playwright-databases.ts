import * as z from 'zod';
import { cloneCodec } from '../model/clone-codec.ts';
import { isCredential, MAX_TOKEN_LENGTH } from '../model/credential.ts';
import { type DatabaseRecord, type DatabaseSchema, recordMark } from '../model/record.ts';
import type { Skipped } from '../protocol/transfers.ts';
import type { Imported } from './imported.ts';
import { fromPlaywright, toPlaywright } from './playwright-values.ts';

const codec = cloneCodec();

const KeyPaths = z.object({ keyPath: z.string().nullish(), keyPathArray: z.array(z.string()).nullish() });
const Row = z
  .object({ key: z.unknown(), keyEncoded: z.unknown(), value: z.unknown(), valueEncoded: z.unknown() })
  .partial();
const Database = z.object({
  name: z.string(),
  version: z.int().min(1),
  stores: z.array(
    KeyPaths.extend({
      name: z.string(),
      autoIncrement: z.boolean().default(false),
      indexes: z
        .array(
          KeyPaths.extend({
            name: z.string(),
            unique: z.boolean().default(false),
            multiEntry: z.boolean().default(false),
          }),
        )
        .default([]),
      records: z.array(Row).default([]),
    }),
  ),
});

const pathOf = ({ keyPath, keyPathArray }: z.infer<typeof KeyPaths>) => keyPathArray ?? keyPath ?? null;
const pathsOf = (keyPath: string | string[] | null) =>
  Array.isArray(keyPath) ? { keyPathArray: keyPath } : { keyPath: keyPath ?? undefined };

function keyIn(value: unknown, keyPath: string | string[]): unknown {
  if (Array.isArray(keyPath)) return keyPath.map((path) => keyIn(value, path));
  const key = keyPath
    .split('.')
    .filter(Boolean)
    .reduce((part, name) => (part as Record<string, unknown>)[name], value);
  if (key === undefined) throw new TypeError('The record has no key.');
  return key;
}

/** Returns a row's key and value as clone-codec text, or undefined if the row is too large or unreadable. */
function textsOf(
  row: z.infer<typeof Row>,
  keyPath: string | string[] | null,
): { name: string; value: string } | undefined {
  const text = (value: unknown) => JSON.stringify(codec.encode(value, MAX_TOKEN_LENGTH).tree);
  try {
    const value = 'valueEncoded' in row ? fromPlaywright(row.valueEncoded) : row.value;
    const ownKey = 'keyEncoded' in row ? fromPlaywright(row.keyEncoded) : row.key;
    return { name: text(keyPath === null ? keyIn(ownKey, '') : keyIn(value, keyPath)), value: text(value) };
  } catch {
    return undefined;
  }
}

/** Imports only the records that hold a sign-in (M12). Other records belong in saves, which only Chrome can create. */
export function addDatabases(imported: Imported, origin: string, databases: readonly unknown[]): void {
  const storageKey = `${origin}/`;
  const records: DatabaseRecord[] = [];
  let others = 0;
  for (const [index, given] of databases.entries()) {
    const { data } = Database.safeParse(given);
    if (!data)
      imported.skipped.push({
        what: `IndexedDB database number ${index + 1} of ${origin}`,
        reason: 'it has no name, version and stores',
      });
    if (!data) continue;
    const stores = data.stores.map(({ name, autoIncrement, indexes, ...paths }) => ({
      name,
      keyPath: pathOf(paths),
      autoIncrement,
      indexes: indexes.map(({ name, unique, multiEntry, ...paths }) => ({
        name,
        keyPath: pathOf(paths) ?? '',
        unique,
        multiEntry,
      })),
    }));
    const schema: DatabaseSchema = { version: data.version, stores };
    for (const store of data.stores) {
      for (const row of store.records) {
        const texts = textsOf(row, pathOf(store));
        const record: DatabaseRecord | undefined = texts && {
          kind: 'record',
          storageKey,
          database: data.name,
          store: store.name,
          ...texts,
          schema,
        };
        record && isCredential(record) ? records.push(record) : others++;
      }
    }
  }
  if (records.length > 0) for (const record of [recordMark(storageKey), ...records]) imported.items.push(record);
  if (others > 0)
    imported.skipped.push({
      what: `IndexedDB records of ${origin} (${others})`,
      reason: 'only those that hold a sign-in are imported',
    });
}

/** Clone-codec text with no `$` tag is plain JSON, which every release of Playwright reads. */
function spell(field: 'key' | 'value', text: string) {
  return text.includes('"$":')
    ? { [`${field}Encoded`]: toPlaywright(codec.decode(text)) }
    : { [field]: JSON.parse(text) };
}

/** Converts one origin's records to Playwright's `indexedDB` list. */
export function stateDatabases(records: readonly DatabaseRecord[], skipped: Skipped[]) {
  const rowsOf = (record: DatabaseRecord, hasOwnKey: boolean) => {
    try {
      return [{ ...(hasOwnKey && spell('key', record.name)), ...spell('value', record.value) }];
    } catch {
      skipped.push({
        what: `an IndexedDB record of ${record.storageKey.slice(0, -1)}`,
        reason: 'the format cannot hold its type',
      });
      return [];
    }
  };
  const newest = new Map(
    records.toSorted((a, b) => a.schema.version - b.schema.version).map(({ database, schema }) => [database, schema]),
  );
  return [...newest].map(([database, { version, stores }]) => ({
    name: database,
    version,
    stores: stores.map(({ name, keyPath, autoIncrement, indexes }) => ({
      name,
      autoIncrement,
      ...pathsOf(keyPath),
      indexes: indexes.map(({ keyPath, ...index }) => ({ ...index, ...pathsOf(keyPath) })),
      records: records.flatMap((record) =>
        record.database === database && record.store === name ? rowsOf(record, keyPath === null) : [],
      ),
    })),
  }));
}
