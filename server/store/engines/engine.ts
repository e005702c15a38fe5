import type { Kysely } from 'kysely';
import type { Db, EngineKind, KeySchema } from '../schema/schema.ts';

export interface Peers {
  /** Tells the other nodes. It may be lost. */
  send(text: string): void;
  close(): Promise<void>;
}

export interface PeerListener {
  onMessage(text: string): void;
  /** The database may have changed without a word, so look at everything again. */
  onPossibleGap(): void;
  /** The other nodes may have taken this one for dead. */
  onRejoined(): void;
}

/** All that differs between SQLite and PostgreSQL. The queries are the same on both. */
export interface Engine {
  readonly kind: EngineKind;
  /** On SQLite this is one connection: inside a transaction, use only that transaction. */
  readonly db: Db;
  /** Wrapped keys, on connections of their own. */
  readonly keys: Kysely<KeySchema>;
  /** Runs reads that must all see the same moment. */
  snapshot<T>(read: (db: Db) => Promise<T>): Promise<T>;
  /** Holds the selected rows until the transaction ends. */
  forUpdate<Query extends { forNoKeyUpdate(): Query }>(query: Query): Query;
  /** Makes this process a serving node, or says why it cannot be one. */
  join(node: string, listener: PeerListener): Promise<Peers>;
  liveNodes(): Promise<string[]>;
  /** Keeps every server away until `close`, or says that one runs. */
  lockOutServers(): Promise<void>;
  /** Removes what deleted rows have left in the files. */
  scrub(): Promise<void>;
  close(): Promise<void>;
}
