import type Database from 'better-sqlite3';
import { CompiledQuery, type DatabaseConnection, SqliteDialect, SqliteDriver, type SqliteStatement } from 'kysely';

const MAX_CACHED_STATEMENTS = 400;

/** Converts between booleans and SQLite's 0 and 1, by each column's declared type. */
function withBooleans(statement: Database.Statement): SqliteStatement {
  const columns = statement.reader ? statement.columns() : [];
  const booleans = columns.filter(({ type }) => type?.toLowerCase() === 'boolean').map(({ name }) => name);
  const bind = (values: readonly unknown[]) => values.map((value) => (typeof value === 'boolean' ? +value : value));
  const all = (values: readonly unknown[]) => {
    const rows = statement.all(bind(values)) as Record<string, unknown>[];
    for (const name of booleans) for (const row of rows) if (row[name] !== null) row[name] = row[name] === 1;
    return rows;
  };
  return {
    reader: statement.reader,
    all,
    iterate: (values) => all(values).values(),
    run: (values) => statement.run(bind(values)),
  };
}

class ImmediateDriver extends SqliteDriver {
  /** A deferred transaction fails at its first write if an operator's command has written since its first read. */
  override async beginTransaction(connection: DatabaseConnection): Promise<void> {
    await connection.executeQuery(CompiledQuery.raw('begin immediate'));
  }

  /** On a full disk SQLite has already rolled back, and the failing ROLLBACK must not hide the original error. */
  override async rollbackTransaction(connection: DatabaseConnection): Promise<void> {
    await super.rollbackTransaction(connection).catch(() => {});
  }
}

export function sqliteDialect(file: Database.Database): SqliteDialect {
  const statements = new Map<string, SqliteStatement>();
  const prepare = (sql: string) => {
    if (statements.size > MAX_CACHED_STATEMENTS) statements.clear();
    const statement = statements.get(sql) ?? withBooleans(file.prepare(sql));
    statements.set(sql, statement);
    return statement;
  };
  const config = { database: { prepare, close: () => file.close() } };
  return Object.assign(new SqliteDialect(config), { createDriver: () => new ImmediateDriver(config) });
}
