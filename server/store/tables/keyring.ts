import { KeyFile, parseMasterKey } from '../../crypto/key-file.ts';
import { DamagedDataError, SecretKey } from '../../crypto/secret-key.ts';
import { ProfileDeletedError } from '../../sync/profile-cache.ts';
import type { Engine } from '../engines/engine.ts';

export interface KeySource {
  keyFile: string;
  /** The master key itself, in place of the file. */
  key?: string;
}

/** The ID of the key for data that belongs to no profile. Unwrapping it also verifies the master key. */
export const SERVICE_KEY = 'service';
const CACHED_KEYS = 20_000;

/** Each profile's own key, stored wrapped by the master key. */
export class Keyring {
  private readonly cached = new Map<string, SecretKey>();

  private constructor(
    private readonly engine: Engine,
    private readonly master: SecretKey,
    readonly service: SecretKey,
  ) {}

  /** Creates a master key only if there is no data yet (D6). */
  static async unlock(engine: Engine, source: KeySource): Promise<Keyring> {
    const stored = () =>
      engine.keys.selectFrom('keys').select('wrapped').where('id', '=', SERVICE_KEY).executeTakeFirst();
    const hasUsers = await engine.db.selectFrom('users').select('id').limit(1).executeTakeFirst();
    if (!(await stored())) {
      if (hasUsers) throw new Error('The stored data has lost its wrapped keys; restore a backup.');
      const master = source.key ? givenKey(source.key) : await new KeyFile(source.keyFile).readOrCreate();
      const row = { id: SERVICE_KEY, wrapped: master.wrap(new SecretKey(), SERVICE_KEY), createdAt: Date.now() };
      await engine.keys
        .insertInto('keys')
        .values(row)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    }
    const wrapped = (await stored())?.wrapped ?? Buffer.alloc(0);
    const master = await findMasterKey(source, wrapped);
    return new Keyring(engine, master, master.unwrap(wrapped, SERVICE_KEY));
  }

  async of(profileId: string): Promise<SecretKey> {
    const cached = this.cached.get(profileId);
    if (cached) return cached;
    const row = await this.engine.keys
      .selectFrom('keys')
      .select('wrapped')
      .where('id', '=', profileId)
      .executeTakeFirst();
    if (!row) throw new ProfileDeletedError();
    const key = this.master.unwrap(row.wrapped, profileId);
    if (this.cached.size >= CACHED_KEYS) this.cached.clear();
    this.cached.set(profileId, key);
    return key;
  }

  async create(profileId: string): Promise<void> {
    const row = { id: profileId, wrapped: this.master.wrap(new SecretKey(), profileId), createdAt: Date.now() };
    await this.engine.keys.insertInto('keys').values(row).execute();
  }

  async destroy(profileId: string): Promise<void> {
    await this.engine.keys.deleteFrom('keys').where('id', '=', profileId).execute();
    this.dropFromMemory(profileId);
  }

  dropFromMemory(profileId: string): void {
    this.cached.delete(profileId);
  }

  async profileIds(createdBefore: number): Promise<string[]> {
    const query = this.engine.keys.selectFrom('keys').select('id').where('createdAt', '<', createdBefore);
    return (await query.where('id', '!=', SERVICE_KEY).execute()).map(({ id }) => id);
  }

  /** Wraps all keys with a new master key, in one transaction. Do not use this keyring afterwards. */
  async rewrap(next: SecretKey): Promise<void> {
    await this.engine.keys.transaction().execute(async (db) => {
      for (const { id, wrapped } of await db.selectFrom('keys').selectAll().execute()) {
        const rewrapped = next.wrap(this.master.unwrap(wrapped, id), id);
        await db.updateTable('keys').set({ wrapped: rewrapped }).where('id', '=', id).execute();
      }
    });
  }
}

const givenKey = (text: string) => parseMasterKey(text, 'AMP_PROFILE_KEY');

/**
 * Returns the master key that unwraps the service key. Also finishes a rotation that was interrupted after its commit.
 */
export async function findMasterKey(source: KeySource, wrappedServiceKey: Uint8Array): Promise<SecretKey> {
  const fits = (key: SecretKey) => {
    try {
      return !!key.unwrap(wrappedServiceKey, SERVICE_KEY);
    } catch (error) {
      if (error instanceof DamagedDataError) return false;
      throw error;
    }
  };
  const file = new KeyFile(source.keyFile);
  const master = source.key ? givenKey(source.key) : file.read();
  if (master && fits(master)) return master;
  const next = source.key ? undefined : file.next.read();
  if (next && fits(next)) {
    await file.promoteNext();
    return next;
  }
  if (!master) {
    throw new Error(
      `The master key file ${file.path} is missing and the data needs it; put it back or set AMP_PROFILE_KEY_FILE.`,
    );
  }
  const place = source.key ? 'AMP_PROFILE_KEY' : file.path;
  throw new Error(`The master key in ${place} is the wrong key for this data; use the one that it was encrypted with.`);
}
