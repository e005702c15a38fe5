import pMap from 'p-map';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { NewProfile, Profile, ProfilePatch } from '../../shared/protocol/profiles.ts';
import { newId } from '../crypto/ids.ts';
import { DamagedDataError } from '../crypto/secret-key.ts';
import type { Saves } from '../saves/saves.ts';
import type { Store, Tables, UserTables } from '../store/store.ts';
import type { ProfileRecord } from '../store/tables/profiles.ts';
import { splitIntoCommits } from '../sync/snapshots.ts';
import { endOfTurn } from '../util/event-loop.ts';
import { type EnrolCaller, type OrbCaller, requireValidToken, type UserCaller } from './callers.ts';
import { withdrawProfile } from './guard.ts';
import { activeThreadOf } from './orbs.ts';
import { agentSelectionError, findProfile, isExposed } from './profile-access.ts';
import type { Sites } from './sites.ts';
import { checkProfileLimit } from './user-limits.ts';

async function checkNameIsFree({ profiles }: Tables, ownerId: string, name: string, exceptId?: string) {
  const holder = await profiles.find(ownerId, name);
  if (holder && holder.id !== exceptId) {
    throw new ServiceError('name_taken', `You already have a profile named "${holder.name}"; choose another name.`);
  }
}

async function checkCanAdd(tables: Tables, ownerId: string, name: string) {
  await checkNameIsFree(tables, ownerId, name);
  await checkProfileLimit(tables, ownerId);
}

export class Profiles {
  constructor(
    private readonly store: Store,
    private readonly sites: Sites,
    private readonly saves: Saves,
  ) {}

  find(ownerId: string, nameOrId: string): Promise<ProfileRecord> {
    return findProfile(this.store.tables, ownerId, nameOrId);
  }

  async show(profile: ProfileRecord): Promise<Profile> {
    const { id, name, allowAgent, allowMultiplayer, neverSync } = profile;
    const createdAt = new Date(profile.createdAt).toISOString();
    const shown = { id, name, allowAgent, allowMultiplayer, neverSync, createdAt };
    try {
      return { ...shown, ...(await this.sites.signedIn(profile)) };
    } catch (error) {
      // One damaged profile must not hide the others.
      if (!(error instanceof DamagedDataError)) throw error;
      return { ...shown, signedInSites: [], signedInHosts: [], expiredHosts: [], signedOutHosts: [], damaged: true };
    }
  }

  /** Lists all of a user's profiles. An orb or an enrol token sees only those that it may select. */
  async list(caller: UserCaller | EnrolCaller | OrbCaller): Promise<Profile[]> {
    const all = await this.store.tables.profiles.ofOwner(caller.userId);
    const shown = caller.kind === 'user' ? all : all.filter(await this.selectableBy(caller));
    // With a cold cache each profile reads all of its sites, so go one at a time and let other requests run.
    return pMap(shown, (profile) => this.show(profile), { concurrency: 1 });
  }

  /** Creates the key before the row, so that no profile ever exists without a key. */
  async create(
    ownerId: string,
    wanted: NewProfile,
    inSameTransaction?: (tables: UserTables, profile: ProfileRecord) => Promise<void>,
  ): Promise<ProfileRecord> {
    return this.withNewKey(wanted, (blank) =>
      this.store.withUserLock(ownerId, async (tables) => {
        const profile = { ...blank, ownerId };
        await checkCanAdd(tables, ownerId, profile.name);
        await tables.profiles.insert(profile, this.sites.neverSyncHash);
        await inSameTransaction?.(tables, profile);
        return profile;
      }),
    );
  }

  /** The copy has no owner until it is complete, so a crash leaves no partial profile visible (H3). */
  async fork(ownerId: string, nameOrId: string, wanted: NewProfile): Promise<ProfileRecord> {
    const source = await this.find(ownerId, nameOrId);
    await checkCanAdd(this.store.tables, ownerId, wanted.name);
    return this.withNewKey(wanted, async (blank) => {
      const copy = { ...blank, neverSync: source.neverSync };
      await this.store.tables.profiles.insert(copy, this.sites.neverSyncHash);
      for await (const part of this.sites.readAll(source.id)) {
        for (const sites of splitIntoCommits(part)) {
          await this.store.sites.commit({
            profileId: copy.id,
            seq: copy.seq++,
            sites,
            receipts: [],
            activity: [],
            notable: false,
          });
          await endOfTurn();
        }
      }
      await this.saves.copyProfile(source.id, copy.id);
      return this.store.withUserLock(ownerId, async (tables) => {
        await findProfile(tables, ownerId, source.id);
        await checkCanAdd(tables, ownerId, copy.name);
        await tables.profiles.update({ ...copy, ownerId });
        return { ...copy, ownerId };
      });
    });
  }

  async update(ownerId: string, nameOrId: string, patch: ProfilePatch): Promise<ProfileRecord> {
    const id = await this.store.withUserLock(ownerId, async (tables) => {
      const profile = { ...(await findProfile(tables, ownerId, nameOrId)), ...patch };
      await checkNameIsFree(tables, ownerId, profile.name, profile.id);
      await tables.profiles.update(profile);
      if (patch.neverSync) await tables.profiles.setNeverSync(profile.id, [...new Set(patch.neverSync)]);
      for (const thread of await tables.threads.referringTo(ownerId, profile.id)) {
        const isBarred = thread.exposure !== 'none' && !profile.allowMultiplayer;
        await tables.threads.save(isBarred ? withdrawProfile(thread, profile.id) : thread);
      }
      return profile.id;
    });
    if (patch.neverSync) await this.sites.purge(id);
    return this.find(ownerId, id);
  }

  async delete(ownerId: string, nameOrId: string): Promise<void> {
    const id = await this.store.withUserLock(ownerId, async (tables) => {
      const { id } = await findProfile(tables, ownerId, nameOrId);
      for (const thread of await tables.threads.referringTo(ownerId, id))
        await tables.threads.save(withdrawProfile(thread, id));
      await tables.profiles.delete(id);
      return id;
    });
    await this.erase([id]);
  }

  /** Destroys the keys, rows and chunks of deleted profiles (X4). */
  async erase(profileIds: string[]): Promise<void> {
    for (const profileId of profileIds) await this.destroy(profileId);
    if (profileIds.length > 0) await this.store.engine.scrub();
  }

  private async destroy(profileId: string): Promise<void> {
    await this.store.tables.profiles.delete(profileId);
    await this.saves.eraseProfile(profileId);
    await this.store.keyring.destroy(profileId);
    await this.store.bus.publish('erased', { profileId });
  }

  private async withNewKey<T>(wanted: NewProfile, work: (blank: ProfileRecord) => Promise<T>): Promise<T> {
    const id = newId('prf');
    await this.store.keyring.create(id);
    const blank = { id, ownerId: null, allowAgent: false, allowMultiplayer: false, neverSync: [], seq: 0 };
    try {
      return await work({ ...blank, ...wanted, createdAt: Date.now() });
    } catch (error) {
      // After any other error the transaction may have committed, so housekeeping decides what to remove.
      if (error instanceof ServiceError) await this.destroy(id);
      throw error;
    }
  }

  private async selectableBy(caller: EnrolCaller | OrbCaller): Promise<(profile: ProfileRecord) => boolean> {
    const { tables } = this.store;
    const thread = caller.kind === 'orb' ? await activeThreadOf(tables, caller) : undefined;
    const enrolId = thread ? thread.enrolTokenId : caller.tokenId;
    const enrol = enrolId ? await tables.tokens.byId(enrolId) : undefined;
    const exposed = thread ? thread.exposure !== 'none' : await isExposed(tables, requireValidToken(enrol));
    if (!(await tables.users.byId(caller.userId))?.profilesEnabled) return () => false;
    return (profile) =>
      (profile.id === thread?.profileId || !agentSelectionError(profile, enrol)) &&
      (profile.allowMultiplayer || !exposed);
  }
}
