import { closeSync, mkdirSync, openSync, statSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { Kysely, sql } from 'kysely';
import type { Db, KeySchema } from '../schema/schema.ts';
import type { Engine, PeerListener, Peers } from './engine.ts';
import { sqliteDialect } from './sqlite-dialect.ts';

/** VACUUM blocks the server, so a larger file is not rewritten. The ciphertext left in it has no key any more. */
const MAX_SCRUBBED_BYTES = 128 * 2 ** 20;
const WATCH_MS = 500;

function openPrivately(path: string, timeout: number): Database.Database {
  // Closing any descriptor of a file drops this process's locks on it, so an existing file is left alone.
  if (!statSync(path, { throwIfNoEntry: false })) closeSync(openSync(path, 'a', 0o600));
  return new Database(path, { timeout });
}

function openFile(path: string): Database.Database {
  const file = openPrivately(path, 10_000);
  const settings = ['journal_mode=WAL', 'synchronous=FULL', 'foreign_keys=ON', 'secure_delete=ON', 'temp_store=MEMORY'];
  for (const setting of settings) file.pragma(setting);
  return file;
}

export class SqliteEngine implements Engine {
  readonly kind = 'sqlite';
  readonly db: Db;
  readonly keys: Kysely<KeySchema>;
  private readonly file: Database.Database;
  private lock?: Database.Database;
  private node?: string;

  constructor(private readonly folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.file = openFile(join(folder, 'data.db'));
    this.db = new Kysely({ dialect: sqliteDialect(this.file) });
    this.keys = new Kysely({ dialect: sqliteDialect(openFile(join(folder, 'keys.db'))) });
  }

  snapshot<T>(read: (db: Db) => Promise<T>): Promise<T> {
    return this.db.connection().execute(async (db) => {
      await sql`begin`.execute(db);
      return read(db).finally(() => this.file.inTransaction && sql`rollback`.execute(db));
    });
  }

  /** An SQLite transaction already locks the whole file. */
  forUpdate<Query>(query: Query): Query {
    return query;
  }

  async join(node: string, listener: PeerListener): Promise<Peers> {
    await this.lockOutServers();
    this.node = node;
    // The only other writers are the operator's commands. `data_version` changes when one of them commits.
    const dataVersion = this.file.prepare('pragma data_version').pluck();
    let seen = dataVersion.get();
    const watch = setInterval(() => {
      const version = dataVersion.get();
      if (version !== seen) listener.onPossibleGap();
      seen = version;
    }, WATCH_MS);
    return { send() {}, close: async () => clearInterval(watch) };
  }

  async liveNodes(): Promise<string[]> {
    return this.node ? [this.node] : [];
  }

  /** The operating system releases this file lock however the process ends. */
  async lockOutServers(): Promise<void> {
    try {
      this.lock ??= openPrivately(join(this.folder, 'server.lock'), 0).exec(
        'pragma journal_mode=MEMORY; begin exclusive',
      );
    } catch (error) {
      if (!(error instanceof Database.SqliteError && error.code === 'SQLITE_BUSY')) throw error;
      throw new Error(`A server is already running on ${this.folder}; stop it first.`);
    }
  }

  async scrub(): Promise<void> {
    await sql`vacuum`.execute(this.keys);
    await sql`pragma wal_checkpoint(truncate)`.execute(this.keys);
    if (statSync(this.file.name).size <= MAX_SCRUBBED_BYTES) await sql`vacuum`.execute(this.db);
    await sql`pragma wal_checkpoint(truncate)`.execute(this.db);
  }

  async close(): Promise<void> {
    await Promise.all([this.db.destroy(), this.keys.destroy()]);
    this.lock?.close();
  }
}
