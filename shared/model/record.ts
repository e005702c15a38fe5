import * as z from 'zod';

const KeyPath = z.union([z.string(), z.array(z.string())]);

/**
 * A whole database's schema. A site creates stores only on a version upgrade, so a database we create needs them all.
 */
export const DatabaseSchema = z.object({
  version: z.int().min(1),
  stores: z.array(
    z.object({
      name: z.string(),
      keyPath: KeyPath.nullable(),
      autoIncrement: z.boolean(),
      indexes: z.array(z.object({ name: z.string(), keyPath: KeyPath, unique: z.boolean(), multiEntry: z.boolean() })),
    }),
  ),
});
export type DatabaseSchema = z.infer<typeof DatabaseSchema>;

/** An IndexedDB record that holds a sign-in, or once did (M12). Its key, `name`, and its `value` are clone-codec text. */
export const DatabaseRecord = z.object({
  kind: z.literal('record'),
  storageKey: z.string(),
  database: z.string(),
  store: z.string(),
  name: z.string(),
  value: z.string(),
  schema: DatabaseSchema,
});
export type DatabaseRecord = z.infer<typeof DatabaseRecord>;

/** In a store with more records than this, only those whose key is named like a token are looked at. */
export const MAX_SEARCHED_RECORDS = 1000;

/**
 * A marker item, which records that a storage key has had live records. It survives a sign-out, so later starts know
 * where an older save may have restored a signed-out record. It is never written into Chrome.
 */
export function recordMark(storageKey: string): DatabaseRecord {
  return {
    kind: 'record',
    storageKey,
    database: '',
    store: '',
    name: '',
    value: '',
    schema: { version: 1, stores: [] },
  };
}

export function isRecordMark(item: { kind: string; name: string }): boolean {
  return item.kind === 'record' && item.name === '';
}
