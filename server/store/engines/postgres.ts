import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import type { Db, KeySchema } from '../schema/schema.ts';
import type { Engine, PeerListener, Peers } from './engine.ts';
import { NODE_NAME_PREFIX, PostgresPeers, SERVERS_LOCK } from './postgres-peers.ts';

const CONNECTIONS = { data: 10, keys: 2 };

/** Every bigint in the schema is a time or a count, which a JavaScript number holds exactly. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

export class PostgresEngine implements Engine {
  readonly kind = 'postgres';
  readonly db: Db;
  readonly keys: Kysely<KeySchema>;
  private readonly settings: pg.ClientConfig;
  private lock?: pg.Client;

  private constructor(connectionString: string) {
    // Commits are durable whatever the database's default, and a frozen node loses its locks.
    const options = '-c synchronous_commit=on -c idle_in_transaction_session_timeout=30s';
    this.settings = { connectionString, types, options, keepAlive: true, connectionTimeoutMillis: 15_000 };
    this.db = this.pool(CONNECTIONS.data);
    this.keys = this.pool(CONNECTIONS.keys);
  }

  static async open(connectionString: string): Promise<PostgresEngine> {
    const engine = new PostgresEngine(connectionString);
    try {
      await sql`select 1`.execute(engine.db);
      return engine;
    } catch (error) {
      await engine.close();
      const cause = error instanceof Error && (error.message || ('code' in error && error.code));
      throw new Error(`PostgreSQL cannot be used (${cause}); check that it runs, and DATABASE_URL.`);
    }
  }

  snapshot<T>(read: (db: Db) => Promise<T>): Promise<T> {
    return this.db.transaction().setIsolationLevel('repeatable read').execute(read);
  }

  /** FOR NO KEY UPDATE does not block writes to rows that only have a foreign key to these. */
  forUpdate<Query extends { forNoKeyUpdate(): Query }>(query: Query): Query {
    return query.forNoKeyUpdate();
  }

  join(node: string, listener: PeerListener): Promise<Peers> {
    return new PostgresPeers(this.settings, node, listener).start();
  }

  async liveNodes(): Promise<string[]> {
    const { rows } = await sql<{ name: string }>`select application_name as name from pg_stat_activity
      where datname = current_database() and starts_with(application_name, ${NODE_NAME_PREFIX})`.execute(this.db);
    return rows.map(({ name }) => name.slice(NODE_NAME_PREFIX.length));
  }

  async lockOutServers(): Promise<void> {
    this.lock = new pg.Client(this.settings);
    await this.lock.connect();
    const { rows } = await this.lock.query('select pg_try_advisory_lock($1) as free', [SERVERS_LOCK]);
    if (!rows[0].free) throw new Error('A server is already running on this database; stop every node first.');
  }

  /** A client can only rewrite the small table of keys. The write-ahead log keeps its copy for a while. */
  async scrub(): Promise<void> {
    await sql`vacuum (full, skip_locked) keys`.execute(this.keys);
  }

  async close(): Promise<void> {
    await Promise.all([this.db.destroy(), this.keys.destroy(), this.lock?.end()]);
  }

  private pool<Schema>(max: number): Kysely<Schema> {
    // A lost connection fails the query that it carries. Without these listeners it would end the process too.
    const pool = new pg.Pool({ ...this.settings, max }).on('error', () => {});
    pool.on('connect', (client) => client.on('error', () => {}));
    return new Kysely({ dialect: new PostgresDialect({ pool }) });
  }
}
