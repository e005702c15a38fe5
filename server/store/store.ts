import { sql } from 'kysely';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { randomName } from '../crypto/ids.ts';
import type { Activity } from '../sync/interfaces.ts';
import { Bus } from './cluster/bus.ts';
import { Presence } from './cluster/presence.ts';
import type { Engine } from './engines/engine.ts';
import type { Db, UserRow } from './schema/schema.ts';
import { activityRow, appendActivity, readActivity } from './tables/activity.ts';
import type { Keyring } from './tables/keyring.ts';
import { type ProfileRecord, ProfileTable } from './tables/profiles.ts';
import { RequestTable } from './tables/requests.ts';
import { SqlSiteStore } from './tables/sites.ts';
import { SuggestionTable } from './tables/suggestions.ts';
import { ThreadTable } from './tables/threads.ts';
import { TokenTable } from './tables/tokens.ts';
import { UserTable } from './tables/users.ts';

function createTables(db: Db, keyring: Keyring) {
  return {
    users: new UserTable(db),
    tokens: new TokenTable(db),
    profiles: new ProfileTable(db, keyring),
    threads: new ThreadTable(db),
    suggestions: new SuggestionTable(db),
    requests: new RequestTable(db, keyring),
    activity: {
      read: async (profileId: string) => readActivity(db, await keyring.of(profileId), profileId),
      append: async (profileId: string, entry: Activity) =>
        appendActivity(db, [activityRow(await keyring.of(profileId), profileId, entry)]),
    },
  };
}

export type Tables = ReturnType<typeof createTables>;
export type UserTables = Tables & { user: UserRow };

export class Store {
  readonly node = randomName();
  readonly bus: Bus;
  readonly sites: SqlSiteStore;
  readonly presence: Presence;
  /** The tables, for use outside a transaction. */
  readonly tables: Tables;

  constructor(
    readonly engine: Engine,
    readonly keyring: Keyring,
    /** The operator's never-sync hosts (X3). */
    readonly neverSync: readonly string[],
    onError: (error: unknown) => void,
  ) {
    this.bus = new Bus(keyring.service, onError);
    this.sites = new SqlSiteStore(engine, keyring, this.bus, neverSync);
    this.presence = new Presence(engine, this.bus, this.node);
    this.tables = createTables(engine.db, keyring);
    this.bus.on('erased', ({ profileId }) => keyring.dropFromMemory(profileId));
  }

  /**
   * Runs a transaction that locks the user's row. Every change to a user's profiles, threads or tokens goes through
   * here, so no node can write between a check and its update (G4). Resolves after this node's sockets are updated.
   */
  async withUserLock<T>(userId: string, work: (tables: UserTables) => Promise<T>): Promise<T> {
    const [result, threadIds] = await this.engine.db.transaction().execute(async (db) => {
      const user = await this.engine
        .forUpdate(db.selectFrom('users').selectAll().where('id', '=', userId))
        .executeTakeFirst();
      if (!user)
        throw new ServiceError('unauthorized', 'This user has been removed; ask the operator for a new account.');
      const tables = { ...createTables(db, this.keyring), user };
      return [await work(tables), tables.threads.written] as const;
    });
    await this.bus.publish('owner', { userId, threadIds: [...threadIds] });
    return result;
  }

  /** Like `withUserLock`, for data that belongs to no user. The single row of `format` serves as the lock. */
  withOperatorLock<T>(work: (tables: Tables) => Promise<T>): Promise<T> {
    return this.engine.db.transaction().execute(async (db) => {
      await sql`update format set version = version`.execute(db);
      return work(createTables(db, this.keyring));
    });
  }

  /** The operator's and the owner's never-sync hosts (X3). */
  neverSyncOf(profile: ProfileRecord | undefined): string[] {
    return [...this.neverSync, ...(profile?.neverSync ?? [])];
  }

  async ping(): Promise<void> {
    await sql`select 1`.execute(this.engine.db);
  }

  async close(): Promise<void> {
    await Promise.all([this.sites.idle(), this.presence.idle()]);
    await this.bus.close();
    await this.engine.close();
  }
}
