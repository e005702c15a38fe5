import type { Settings } from '../../../shared/protocol/accounts.ts';
import { newId } from '../../crypto/ids.ts';
import type { Db, UserRow } from '../schema/schema.ts';

export class UserTable {
  constructor(private readonly db: Db) {}

  list(): Promise<UserRow[]> {
    return this.all.orderBy('lowerName').execute();
  }

  async isEmpty(): Promise<boolean> {
    return !(await this.all.limit(1).executeTakeFirst());
  }

  find(nameOrId: string): Promise<UserRow | undefined> {
    return this.all
      .where((row) => row('id', '=', nameOrId).or('lowerName', '=', nameOrId.toLowerCase()))
      .executeTakeFirst();
  }

  byId(id: string): Promise<UserRow | undefined> {
    return this.all.where('id', '=', id).executeTakeFirst();
  }

  /** Undefined when the name is taken. */
  insert(name: string): Promise<UserRow | undefined> {
    const settings = { profilesEnabled: true, lastProfileId: null };
    return this.db
      .insertInto('users')
      .values({ id: newId('usr'), name, lowerName: name.toLowerCase(), createdAt: Date.now(), ...settings })
      .onConflict((conflict) => conflict.doNothing())
      .returningAll()
      .executeTakeFirst();
  }

  async update(id: string, { profilesEnabled, lastProfileId }: Settings): Promise<void> {
    await this.db.updateTable('users').set({ profilesEnabled, lastProfileId }).where('id', '=', id).execute();
  }

  async delete(id: string): Promise<void> {
    await this.db.deleteFrom('users').where('id', '=', id).execute();
  }

  private get all() {
    return this.db.selectFrom('users').selectAll();
  }
}
