import type { Kysely } from 'kysely';
import type { Db, EngineKind, KeySchema } from '../schema/schema.ts';

export interface Peers {
  /** Sends a message to the other nodes. Delivery is not guaranteed. */
  send(text: string): void;
  close(): Promise<void>;
}

export interface PeerListener {
  onMessage(text: string): void;
  /** The database may have changed with no notification, so check all cached state. */
  onPossibleGap(): void;
  /** This node has reconnected, and the others may have considered it dead meanwhile. */
  onRejoined(): void;
}

/** All that differs between SQLite and PostgreSQL. The queries are the same on both. */
export interface Engine {
  readonly kind: EngineKind;
  /** On SQLite this is a single connection, so using it inside a transaction deadlocks. Use the transaction instead. */
  readonly db: Db;
  /** The table of wrapped keys, which has its own connections. */
  readonly keys: Kysely<KeySchema>;
  /** Runs several reads on one consistent snapshot. */
  snapshot<T>(read: (db: Db) => Promise<T>): Promise<T>;
  /** Locks the selected rows until the transaction ends. */
  forUpdate<Query extends { forNoKeyUpdate(): Query }>(query: Query): Query;
  /** Registers this process as a serving node, or throws if that is not possible now. */
  join(node: string, listener: PeerListener): Promise<Peers>;
  liveNodes(): Promise<string[]>;
  /** Prevents any server from starting until `close`. Throws if one is already running. */
  lockOutServers(): Promise<void>;
  /** Removes the remains of deleted rows from the database files. */
  scrub(): Promise<void>;
  close(): Promise<void>;
}
