import type { Db, ProfileRow } from '../schema/schema.ts';
import type { Keyring } from './keyring.ts';

export type ProfileRecord = Pick<
  ProfileRow,
  'id' | 'ownerId' | 'name' | 'allowAgent' | 'allowMultiplayer' | 'createdAt'
> & {
  neverSync: string[];
  seq: number;
};

export async function openNeverSync(
  keyring: Keyring,
  row: Pick<ProfileRow, 'id' | 'sealedNeverSync'>,
): Promise<string[]> {
  return row.sealedNeverSync ? (await keyring.of(row.id)).openJson(row.sealedNeverSync, 'never-sync') : [];
}

export class ProfileTable {
  constructor(
    private readonly db: Db,
    private readonly keyring: Keyring,
  ) {}

  async namesOf(id: string): Promise<{ profile: string; owner: string }> {
    const joined = this.db.selectFrom('profiles').innerJoin('users', 'users.id', 'profiles.ownerId');
    const query = joined.select(['profiles.name as profile', 'users.name as owner']).where('profiles.id', '=', id);
    return (await query.executeTakeFirst()) ?? { profile: '', owner: '' };
  }

  async ofOwner(ownerId: string): Promise<ProfileRecord[]> {
    const rows = await this.all.where('ownerId', '=', ownerId).orderBy('lowerName').execute();
    return Promise.all(rows.map((row) => this.open(row)));
  }

  async count(ownerId: string): Promise<number> {
    const query = this.db.selectFrom('profiles').select((row) => row.fn.countAll<number>().as('count'));
    return (await query.where('ownerId', '=', ownerId).executeTakeFirstOrThrow()).count;
  }

  /** By ID, or by name without regard to case (P1). */
  async find(ownerId: string, nameOrId: string): Promise<ProfileRecord | undefined> {
    const match = nameOrId.includes('_') ? { id: nameOrId } : { lowerName: nameOrId.toLowerCase() };
    const row = await this.all.where((row) => row.and({ ownerId, ...match })).executeTakeFirst();
    return row && this.open(row);
  }

  async insert({ neverSync, ...profile }: ProfileRecord, purgedFor: string): Promise<void> {
    const sealedNeverSync = await this.seal(profile.id, neverSync);
    const row = { ...profile, lowerName: profile.name.toLowerCase(), sealedNeverSync, purgedFor };
    await this.db.insertInto('profiles').values(row).execute();
  }

  async update({ id, ownerId, name, allowAgent, allowMultiplayer }: ProfileRecord): Promise<void> {
    const row = { ownerId, name, lowerName: name.toLowerCase(), allowAgent, allowMultiplayer };
    await this.db.updateTable('profiles').set(row).where('id', '=', id).execute();
  }

  /** Raises `seq` like a commit, so that a merge which used the old list fails to commit. */
  async setNeverSync(id: string, hosts: string[]): Promise<void> {
    const sealedNeverSync = await this.seal(id, hosts);
    await this.db
      .updateTable('profiles')
      .set((row) => ({ sealedNeverSync, purgedFor: '', seq: row('seq', '+', 1) }))
      .where('id', '=', id)
      .execute();
  }

  async markPurged(id: string, purgedFor: string): Promise<void> {
    await this.db.updateTable('profiles').set({ purgedFor }).where('id', '=', id).execute();
  }

  async notPurgedFor(purgedFor: string): Promise<string[]> {
    const rows = await this.db.selectFrom('profiles').select('id').where('purgedFor', '!=', purgedFor).execute();
    return rows.map(({ id }) => id);
  }

  /** Returns the IDs of all profiles, except unfinished forks that were started before this time. */
  async idsInUse(abandonedBefore: number): Promise<Set<string>> {
    const rows = await this.db
      .selectFrom('profiles')
      .select('id')
      .where((row) => row('ownerId', 'is not', null).or('createdAt', '>=', abandonedBefore))
      .execute();
    return new Set(rows.map(({ id }) => id));
  }

  /** Deletes the profile and, by cascade, every row that belongs to it. */
  async delete(id: string): Promise<void> {
    await this.db.deleteFrom('profiles').where('id', '=', id).execute();
  }

  private get all() {
    return this.db.selectFrom('profiles').selectAll();
  }

  private async seal(id: string, hosts: string[]): Promise<Buffer | null> {
    return hosts.length > 0 ? (await this.keyring.of(id)).sealJson(hosts, 'never-sync') : null;
  }

  private async open(row: ProfileRow): Promise<ProfileRecord> {
    const { id, ownerId, name, allowAgent, allowMultiplayer, createdAt, seq } = row;
    const neverSync = await openNeverSync(this.keyring, row);
    return { id, ownerId, name, allowAgent, allowMultiplayer, createdAt, seq, neverSync };
  }
}
