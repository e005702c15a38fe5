import type { CreatedUser, Me, Settings } from '../../shared/protocol/accounts.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { UserRow } from '../store/schema/schema.ts';
import type { Store } from '../store/store.ts';
import { type Caller, type DesktopCaller, requireValidToken } from './callers.ts';
import { activeThreadOf } from './orbs.ts';
import type { Profiles } from './profiles.ts';
import { applyThreadUpdate } from './threads.ts';

export class Users {
  constructor(
    private readonly store: Store,
    private readonly profiles: Profiles,
  ) {}

  add(name: string, label?: string): Promise<CreatedUser> {
    return this.store.withOperatorLock(async ({ users, tokens }) => {
      const user = await users.insert(name);
      if (!user) throw new ServiceError('name_taken', `There is already a user named "${name}"; choose another name.`);
      return { id: user.id, name, token: (await tokens.issue('user', { userId: user.id, label })).secret };
    });
  }

  async find(nameOrId: string): Promise<UserRow> {
    const user = await this.store.tables.users.find(nameOrId);
    if (user) return user;
    throw new ServiceError(
      'not_found',
      `There is no user "${nameOrId}"; see \`amp-profile-server user list\` for the names.`,
    );
  }

  /** Erases the user's profiles and revokes every token, which wipes their orbs (X4). */
  async remove(nameOrId: string): Promise<void> {
    const { id } = await this.find(nameOrId);
    const owned = await this.store.withUserLock(id, async ({ profiles, threads, tokens, users }) => {
      const owned = await profiles.ofOwner(id);
      await tokens.revoke({ userId: id });
      for (const thread of await threads.where({ ownerId: id })) await threads.delete(thread);
      await users.delete(id);
      return owned;
    });
    await this.profiles.erase(owned.map((profile) => profile.id));
  }

  async describe(caller: Exclude<Caller, DesktopCaller>): Promise<Me> {
    if (caller.kind === 'admin') return { kind: 'admin' };
    const { id, name, profilesEnabled, lastProfileId } = await this.find(caller.userId);
    const user = { id, name };
    if (caller.kind === 'user') return { kind: 'user', user, settings: { profilesEnabled, lastProfileId } };
    if (caller.kind === 'orb')
      return { kind: 'orb', user, threadId: (await activeThreadOf(this.store.tables, caller)).id };
    const { profileId, readOnly, renew } = requireValidToken(await this.store.tables.tokens.byId(caller.tokenId));
    return { kind: 'enrol', user, profileId, readOnly, renew };
  }

  /** Switching Profiles off clears the user's orbs, but every thread keeps its choice (U2). */
  updateSettings(userId: string, patch: Partial<Settings>): Promise<Settings> {
    return this.store.withUserLock(userId, async (tables) => {
      const user = { ...tables.user, ...patch };
      await tables.users.update(userId, user);
      if (user.profilesEnabled !== tables.user.profilesEnabled) {
        for (const thread of await tables.threads.where({ ownerId: userId })) {
          if (thread.profileId) await tables.threads.save(await applyThreadUpdate({ ...tables, user }, thread, {}));
        }
      }
      return user;
    });
  }
}
