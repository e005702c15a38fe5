import { type ColumnDefinitionBuilder, type CreateTableBuilder, sql } from 'kysely';
import { separateDuplicateThreads } from './duplicate-threads.ts';
import type { Db, EngineKind } from './schema.ts';

type Type = 'text' | 'bigint' | 'boolean' | 'bytes';
/** `?` marks a nullable column. `profiles`, `users` and `threads` are foreign keys with ON DELETE CASCADE. */
type Column = `${Type | 'profiles' | 'users' | 'threads'}${'' | '?'}`;

export interface SchemaEditor {
  table(name: string, primaryKey: string[], columns: Record<string, Column>): Promise<void>;
  index(table: string, columns: string[], options?: { unique: true }): Promise<void>;
  /** Adds a boolean column, which is false in the rows that exist. */
  addFlag(table: string, column: string): Promise<void>;
  /** Adds a column that may be null, and is `initial` in the rows that exist. */
  addColumn(table: string, column: string, type: Type, initial: number | null): Promise<void>;
  dropIndex(table: string, columns: string[]): Promise<void>;
  /** Runs a data migration on the existing rows. */
  repair(work: (db: Db) => Promise<void>): Promise<void>;
}

/**
 * The format's version is the number of migrations that have run. Add one per change, and never edit a released one.
 */
export const MIGRATIONS: ((schema: SchemaEditor) => Promise<void>)[] = [
  async ({ table, index }) => {
    await table('users', ['id'], {
      id: 'text',
      name: 'text',
      lowerName: 'text',
      profilesEnabled: 'boolean',
      lastProfileId: 'text?',
      createdAt: 'bigint',
    });
    await index('users', ['lowerName'], { unique: true });
    await table('tokens', ['id'], {
      id: 'text',
      hash: 'text',
      kind: 'text',
      userId: 'text?',
      threadId: 'text?',
      generation: 'bigint?',
      profileId: 'text?',
      readOnly: 'boolean',
      exposed: 'boolean',
      label: 'text?',
      revoked: 'boolean',
      createdAt: 'bigint',
      expiresAt: 'bigint?',
    });
    await index('tokens', ['hash'], { unique: true });
    await index('tokens', ['userId', 'kind']);
    await table('profiles', ['id'], {
      id: 'text',
      ownerId: 'users?',
      name: 'text',
      lowerName: 'text',
      allowAgent: 'boolean',
      allowMultiplayer: 'boolean',
      sealedNeverSync: 'bytes?',
      purgedFor: 'text',
      seq: 'bigint',
      createdAt: 'bigint',
    });
    await index('profiles', ['ownerId', 'lowerName'], { unique: true });
    await table('threads', ['id'], {
      id: 'text',
      ownerId: 'users',
      title: 'text?',
      externalId: 'text?',
      enrolTokenId: 'text?',
      orbTokenId: 'text',
      profileId: 'text?',
      assignedId: 'text?',
      appliedId: 'text?',
      generation: 'bigint',
      readOnly: 'boolean',
      orbReadOnly: 'boolean',
      multiplayer: 'boolean',
      exposure: 'text',
      archived: 'boolean',
      temporary: 'boolean',
      offlineSince: 'bigint?',
      mayHold: 'text',
      revision: 'bigint',
      createdAt: 'bigint',
    });
    await index('threads', ['ownerId', 'externalId']);
    await index('threads', ['enrolTokenId', 'exposure']);
    await table('suggestions', ['id'], {
      id: 'text',
      threadId: 'threads',
      ownerId: 'users',
      name: 'text',
      state: 'text',
      createdAt: 'bigint',
    });
    await index('suggestions', ['threadId']);
    await index('suggestions', ['ownerId', 'state']);
    await table('presence', ['threadId', 'node'], { threadId: 'text', node: 'text', readyGeneration: 'bigint?' });

    const sealed = { profileId: 'profiles', sealed: 'bytes' } as const;
    await table('sites', ['profileId', 'siteHash'], { siteHash: 'text', seq: 'bigint', ...sealed });
    await table('items', ['profileId', 'siteHash', 'keyHash'], { siteHash: 'text', keyHash: 'text', ...sealed });
    await table('receipts', ['profileId', 'threadId', 'siteHash'], { threadId: 'text', siteHash: 'text', ...sealed });
    await table('activity', ['profileId', 'id'], { id: 'text', ...sealed });

    await table('saves', ['profileId'], { profileId: 'profiles', revision: 'text', size: 'bigint', units: 'bigint' });
    await table('units', ['profileId', 'keyHash'], { keyHash: 'text', ...sealed });
    const chunk = { profileId: 'profiles', chunkHash: 'text' } as const;
    await table('chunks', ['profileId', 'chunkHash'], {
      ...chunk,
      name: 'text',
      size: 'bigint',
      keepUntil: 'bigint',
      isMissing: 'boolean',
    });
    await table('chunkUses', ['profileId', 'keyHash', 'chunkHash'], { ...chunk, keyHash: 'text' });
  },
  async ({ table, addFlag, addColumn, repair, dropIndex, index }) => {
    await addFlag('tokens', 'renew');
    await addFlag('threads', 'renew');
    await addFlag('threads', 'orbRenew');
    // Every site is due for a sweep, which removes what has expired.
    await addColumn('sites', 'sweepAt', 'bigint', 0);
    await index('sites', ['sweepAt']);
    await addColumn('saves', 'kindTotals', 'text', null);
    await addColumn('threads', 'formerExternalId', 'text', null);
    await repair(separateDuplicateThreads);
    await dropIndex('threads', ['ownerId', 'externalId']);
    await index('threads', ['ownerId', 'externalId'], { unique: true });
    await table('requests', ['id'], {
      id: 'text',
      ownerId: 'users',
      profileId: 'profiles',
      threadId: 'text',
      hostHash: 'text',
      state: 'text',
      sealed: 'bytes',
      createdAt: 'bigint',
      endedAt: 'bigint?',
    });
    await index('requests', ['ownerId', 'state']);
    await index('requests', ['profileId', 'state']);
  },
];

export function schemaEditor(db: Db, kind: EngineKind): SchemaEditor {
  // Both engines sort text by bytes, so that their order agrees and PostgreSQL's indexes do not depend on a locale.
  const text = kind === 'sqlite' ? sql`text` : sql`text collate "C"`;
  const types = { text, bigint: sql`bigint`, boolean: sql`boolean`, bytes: kind === 'sqlite' ? sql`blob` : sql`bytea` };
  return {
    async table(name, primaryKey, columns) {
      let table: CreateTableBuilder<string, string> = db.schema.createTable(name);
      for (const [column, spelling] of Object.entries(columns)) {
        const type = spelling.replace('?', '');
        const refine = (definition: ColumnDefinitionBuilder) => {
          const linked = type in types ? definition : definition.references(`${type}.id`).onDelete('cascade');
          return type === spelling ? linked.notNull() : linked;
        };
        table = table.addColumn(column, types[type as Type] ?? text, refine);
      }
      await table.addPrimaryKeyConstraint(`${name}_key`, primaryKey).execute();
    },
    async index(table, columns, options) {
      const index = db.schema
        .createIndex([table, ...columns].join('_'))
        .on(table)
        .columns(columns);
      await (options?.unique ? index.unique() : index).execute();
    },
    async addColumn(table, column, type, initial) {
      await db.schema
        .alterTable(table)
        .addColumn(column, types[type], (definition) => definition.defaultTo(initial))
        .execute();
    },
    dropIndex: (table, columns) => db.schema.dropIndex([table, ...columns].join('_')).execute(),
    repair: (work) => work(db),
    async addFlag(table, column) {
      await db.schema
        .alterTable(table)
        .addColumn(column, types.boolean, (definition) => definition.notNull().defaultTo(sql`false`))
        .execute();
    },
  };
}
