import Database from 'better-sqlite3';
import { Kysely, sql } from 'kysely';
import type { Engine } from './engines/engine.ts';
import { sqliteDialect } from './engines/sqlite-dialect.ts';
import { createKeyTable, formatVersion, runMigrations } from './migrate.ts';
import { MIGRATIONS, type SchemaEditor } from './schema/migrations.ts';
import type { Db, KeySchema, Schema } from './schema/schema.ts';

/** "ampB", in the file's header. */
const APPLICATION_ID = 0x616d7042;
/** Pages are small because a row can hold megabytes. */
const PAGE_ROWS = 200;

interface ChunkName {
  profileId: string;
  name: string;
}

type BackupSchema = KeySchema & { chunkBytes: ChunkName & { bytes: Buffer } };
type Row = Record<string, unknown>;

/** Returns each table of a format with its primary key. A table comes before the tables that refer to it. */
async function tablesOf(version: number): Promise<Map<string, string[]>> {
  const tables = new Map<string, string[]>();
  const recorder: SchemaEditor = {
    table: async (name: string, key: string[]) => void tables.set(name, key),
    index: async () => {},
    addFlag: async () => {},
    addColumn: async () => {},
    dropIndex: async () => {},
    repair: async () => {},
  };
  for (const migration of MIGRATIONS.slice(0, version)) await migration(recorder);
  return tables;
}

async function copyTables(from: Db, to: Db, version: number): Promise<void> {
  for (const [table, key] of await tablesOf(version)) {
    const columns = sql.join(key.map((column) => sql.id(column)));
    let last: Row | undefined;
    do {
      const after = last ? sql`where (${columns}) > (${sql.join(key.map((column) => last?.[column]))})` : sql``;
      const page = sql<Row>`select * from ${sql.table(table)} ${after} order by ${columns} limit ${PAGE_ROWS}`;
      const { rows } = await page.execute(from);
      if (rows.length > 0)
        await (to as unknown as Kysely<Record<string, Row>>).insertInto(table).values(rows).execute();
      last = rows[PAGE_ROWS - 1];
    } while (last);
  }
}

/** A backup: one SQLite file with every table, wrapped key and chunk, still encrypted. It restores to either engine. */
export class BackupFile {
  private readonly db: Db;
  private readonly extras: Kysely<BackupSchema>;

  private constructor(private readonly file: Database.Database) {
    this.db = new Kysely<Schema>({ dialect: sqliteDialect(file) });
    this.extras = new Kysely({ dialect: sqliteDialect(file) });
  }

  /** The file is not durable until the caller has run fsync on it. */
  static create(path: string): BackupFile {
    return new BackupFile(
      new Database(path).exec(
        `pragma application_id=${APPLICATION_ID}; pragma synchronous=OFF; pragma journal_mode=OFF`,
      ),
    );
  }

  /** Returns undefined if the file is damaged or is not a backup. */
  static open(path: string): BackupFile | undefined {
    const file = new Database(path, { readonly: true, fileMustExist: true });
    const ask = (pragma: string) => file.pragma(pragma, { simple: true });
    try {
      if (ask('application_id') === APPLICATION_ID && ask('integrity_check(1)') === 'ok') return new BackupFile(file);
    } catch (error) {
      if (!(error instanceof Database.SqliteError)) throw error;
    }
    file.close();
    return undefined;
  }

  version(): Promise<number> {
    return formatVersion(this.db);
  }

  /**
   * Copies a snapshot of the store. Returns false if a profile was created and deleted so fast that its key was missed.
   */
  async copyFromStore(engine: Engine): Promise<boolean> {
    const readKeys = () => engine.keys.selectFrom('keys').selectAll().execute();
    const earlyKeys = await readKeys();
    await engine.snapshot(async (source) => {
      const version = await formatVersion(source);
      await runMigrations(this.db, 'sqlite', MIGRATIONS.slice(0, version), 0);
      await this.db.transaction().execute((db) => copyTables(source, db, version));
    });
    await createKeyTable(this.extras, 'sqlite');
    await sql`create table "chunkBytes" ("profileId" text, name text, bytes blob, primary key ("profileId", name))`.execute(
      this.db,
    );
    const keys = new Map([...earlyKeys, ...(await readKeys())].map((row) => [row.id, row]));
    const profiles = new Set(await profileIdsIn(this.db));
    for (const row of keys.values()) {
      if (profiles.delete(row.id) || !row.id.startsWith('prf_'))
        await this.extras.insertInto('keys').values(row).execute();
    }
    return profiles.size === 0;
  }

  /** Replaces all tables and keys in the store. */
  async restoreIntoStore(engine: Engine): Promise<void> {
    const [version, keys] = [await this.version(), await this.keys()];
    await engine.db.transaction().execute(async (db) => {
      for (const table of [...(await tablesOf(MIGRATIONS.length)).keys()].reverse())
        await db.schema.dropTable(table).ifExists().execute();
      await runMigrations(db, engine.kind, MIGRATIONS.slice(0, version), 0);
      await copyTables(this.db, db, version);
      await engine.keys.transaction().execute(async (keyring) => {
        await keyring.deleteFrom('keys').execute();
        for (const row of keys) await keyring.insertInto('keys').values(row).execute();
      });
    });
  }

  keys(): Promise<KeySchema['keys'][]> {
    return this.extras.selectFrom('keys').selectAll().execute();
  }

  listedChunks(): Promise<ChunkName[]> {
    return this.db.selectFrom('chunks').select(['profileId', 'name']).execute();
  }

  async putChunk(chunk: ChunkName, bytes: Buffer): Promise<void> {
    await this.extras
      .insertInto('chunkBytes')
      .values({ ...chunk, bytes })
      .execute();
  }

  async chunk(chunk: ChunkName): Promise<Buffer | undefined> {
    return (
      await this.extras
        .selectFrom('chunkBytes')
        .select('bytes')
        .where((row) => row.and(chunk))
        .executeTakeFirst()
    )?.bytes;
  }

  close(): void {
    this.file.close();
  }
}

export async function profileIdsIn(db: Db): Promise<string[]> {
  return (await db.selectFrom('profiles').select('id').execute()).map(({ id }) => id);
}
