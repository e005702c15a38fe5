import { sql } from 'kysely';
import type { Engine } from './engine.ts';
import { MIGRATIONS, schemaEditor } from './migrations.ts';
import type { Queries } from './schema.ts';

const MIGRATION_LOCK = 0x616d7001;

/** 0 for an empty database. */
export async function formatVersion(db: Queries): Promise<number> {
  await sql`create table if not exists format (version bigint not null)`.execute(db);
  const { rows } = await sql<{ version: number }>`select version from format`.execute(db);
  return rows[0]?.version ?? 0;
}

/** Brings the stored format up to date in one transaction, after `backUp` if there is data to lose (D6). */
export async function migrate(
  engine: Engine,
  backUp: (version: number) => Promise<void>,
  migrations = MIGRATIONS,
): Promise<void> {
  const alone = <T>(work: (db: Queries) => Promise<T>) =>
    engine.db.transaction().execute(async (db) => {
      if (engine.kind === 'postgres') await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(db);
      return work(db);
    });

  const found = await alone(async (db) => {
    const bytes = sql.raw(engine.kind === 'sqlite' ? 'blob' : 'bytea');
    const columns = sql`id text primary key, wrapped ${bytes} not null, "createdAt" bigint not null`;
    await sql`create table if not exists keys (${columns})`.execute(engine.keys);
    return formatVersion(db);
  });
  if (found > migrations.length) {
    throw new Error(
      `The data has format ${found} and this release reads up to ${migrations.length}; upgrade the server.`,
    );
  }
  if (found === migrations.length) return;
  if (found > 0) await backUp(found);
  await alone(async (db) => {
    for (const migration of migrations.slice(await formatVersion(db))) await migration(schemaEditor(db, engine.kind));
    await sql`delete from format`.execute(db);
    await sql`insert into format values (${migrations.length})`.execute(db);
  });
}
