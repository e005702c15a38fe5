import { type Kysely, sql } from 'kysely';
import type { Engine } from './engines/engine.ts';
import { MIGRATIONS, schemaEditor } from './schema/migrations.ts';
import type { Db, EngineKind } from './schema/schema.ts';

const MIGRATION_LOCK = 0x616d7001;

/** Returns the version of the stored format, which is 0 for an empty database. */
export async function formatVersion(db: Db): Promise<number> {
  return (await sql<{ version: number }>`select version from format`.execute(db)).rows[0]?.version ?? 0;
}

export function checkReadable(version: number, newest = MIGRATIONS.length): void {
  if (version > newest)
    throw new Error(`The data has format ${version} and this release reads up to ${newest}; upgrade the server.`);
}

export async function createKeyTable<Schema>(db: Kysely<Schema>, kind: EngineKind): Promise<void> {
  const bytes = sql.raw(kind === 'sqlite' ? 'blob' : 'bytea');
  await sql`create table if not exists keys (id text primary key, wrapped ${bytes} not null, "createdAt" bigint not null)`.execute(
    db,
  );
}

const createFormatTable = (db: Db) => sql`create table if not exists format (version bigint not null)`.execute(db);

export async function runMigrations(
  db: Db,
  kind: EngineKind,
  migrations: typeof MIGRATIONS,
  from: number,
): Promise<void> {
  await createFormatTable(db);
  for (const migration of migrations.slice(from)) await migration(schemaEditor(db, kind));
  await sql`delete from format`.execute(db);
  await sql`insert into format values (${migrations.length})`.execute(db);
}

/** Runs a transaction under a lock, so that nodes which start together migrate one at a time. */
function withMigrationLock<T>(engine: Engine, work: (db: Db) => Promise<T>): Promise<T> {
  return engine.db.transaction().execute(async (db) => {
    if (engine.kind === 'postgres') await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(db);
    return work(db);
  });
}

/** Creates the `keys` and `format` tables if they are missing, and returns the version of the stored format. */
export function storedFormat(engine: Engine): Promise<number> {
  return withMigrationLock(engine, async (db) => {
    await createKeyTable(engine.keys, engine.kind);
    await createFormatTable(db);
    return formatVersion(db);
  });
}

/** Brings the stored format up to date in one transaction, after `backUp` if there is data to lose (D6). */
export async function migrate(
  engine: Engine,
  backUp: (version: number) => Promise<unknown>,
  migrations = MIGRATIONS,
): Promise<void> {
  const found = await storedFormat(engine);
  checkReadable(found, migrations.length);
  if (found === migrations.length) return;
  if (found > 0) await backUp(found);
  await withMigrationLock(engine, async (db) => runMigrations(db, engine.kind, migrations, await formatVersion(db)));
}
