import pMap from 'p-map';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { NewProfile, Profile, ProfilePatch } from '../../shared/protocol/profiles.ts';
import { newId } from '../crypto/ids.ts';
import { Damaged } from '../crypto/secret-key.ts';
import type { Saves } from '../saves/saves.ts';
import type { OwnerRecords, Records, Store } from '../store/store.ts';
import type { ProfileRecord } from '../store/tables/profiles.ts';
import { inCommits } from '../sync/snapshots.ts';
import { endOfTurn } from '../util/event-loop.ts';
import { type EnrolCaller, type OrbCaller, type UserCaller, valid } from './callers.ts';
import { withdraw } from './guard.ts';
import { activeThreadOf } from './orbs.ts';
import { agentRefusal, findProfile, isExposed } from './profile-access.ts';
import type { Sites } from './sites.ts';
import { checkRoomForProfile } from './user-limits.ts';

async function checkNameIsFree({ profiles }: Records, ownerId: string, name: string, exceptId?: string) {
  const holder = await profiles.find(ownerId, name);
  if (holder && holder.id !== exceptId) {
    throw new ServiceError('name_taken', `You already have a profile named "${holder.name}"; choose another name.`);
  }
}

async function checkCanAdd(records: Records, ownerId: string, name: string) {
  await checkNameIsFree(records, ownerId, name);
  await checkRoomForProfile(records, ownerId);
}

export class Profiles {
  constructor(
    private readonly store: Store,
    private readonly sites: Sites,
    private readonly saves: Saves,
  ) {}

  find(ownerId: string, nameOrId: string): Promise<ProfileRecord> {
    return findProfile(this.store.records, ownerId, nameOrId);
  }

  async show(profile: ProfileRecord): Promise<Profile> {
    const { id, name, allowAgent, allowMultiplayer, neverSync } = profile;
    const createdAt = new Date(profile.createdAt).toISOString();
    const shown = { id, name, allowAgent, allowMultiplayer, neverSync, createdAt };
    try {
      return { ...shown, ...(await this.sites.signedIn(profile)) };
    } catch (error) {
      // One damaged profile must not hide the others.
      if (!(error instanceof Damaged)) throw error;
      return { ...shown, signedInSites: [], signedInHosts: [], damaged: true };
    }
  }

  /** All of a user's; for an orb or an enrol token, those that it may select. */
  async list(caller: UserCaller | EnrolCaller | OrbCaller): Promise<Profile[]> {
    const all = await this.store.records.profiles.ofOwner(caller.userId);
    const shown = caller.kind === 'user' ? all : all.filter(await this.selectableBy(caller));
    // One at a time: after a start each has all of its sites read, and other work gets its turn in between.
    return pMap(shown, (profile) => this.show(profile), { concurrency: 1 });
  }

  /** `alongside` shares the transaction. The key comes first, so that no profile is ever without one. */
  async create(
    ownerId: string,
    wanted: NewProfile,
    alongside?: (records: OwnerRecords, profile: ProfileRecord) => Promise<void>,
  ): Promise<ProfileRecord> {
    return this.withNewKey(wanted, (blank) =>
      this.store.asOwner(ownerId, async (records) => {
        const profile = { ...blank, ownerId };
        await checkCanAdd(records, ownerId, profile.name);
        await records.profiles.insert(profile, this.sites.purgeMark);
        await alongside?.(records, profile);
        return profile;
      }),
    );
  }

  /** The copy has no owner until it is whole, so a crash leaves nothing half-made in sight (H3). */
  async fork(ownerId: string, nameOrId: string, wanted: NewProfile): Promise<ProfileRecord> {
    const source = await this.find(ownerId, nameOrId);
    await checkCanAdd(this.store.records, ownerId, wanted.name);
    return this.withNewKey(wanted, async (blank) => {
      const copy = { ...blank, neverSync: source.neverSync };
      await this.store.records.profiles.insert(copy, this.sites.purgeMark);
      for await (const part of this.sites.readAll(source.id)) {
        for (const sites of inCommits(part)) {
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
      await this.saves.forked(source.id, copy.id);
      return this.store.asOwner(ownerId, async (records) => {
        await findProfile(records, ownerId, source.id);
        await checkCanAdd(records, ownerId, copy.name);
        await records.profiles.update({ ...copy, ownerId });
        return { ...copy, ownerId };
      });
    });
  }

  async update(ownerId: string, nameOrId: string, patch: ProfilePatch): Promise<ProfileRecord> {
    const id = await this.store.asOwner(ownerId, async (records) => {
      const profile = { ...(await findProfile(records, ownerId, nameOrId)), ...patch };
      await checkNameIsFree(records, ownerId, profile.name, profile.id);
      await records.profiles.update(profile);
      if (patch.neverSync) await records.profiles.setNeverSync(profile.id, [...new Set(patch.neverSync)]);
      for (const thread of await records.threads.touching(ownerId, profile.id)) {
        const isBarred = thread.exposure !== 'none' && !profile.allowMultiplayer;
        await records.threads.save(isBarred ? withdraw(thread, profile.id) : thread);
      }
      return profile.id;
    });
    if (patch.neverSync) await this.sites.purge(id);
    return this.find(ownerId, id);
  }

  async delete(ownerId: string, nameOrId: string): Promise<void> {
    const id = await this.store.asOwner(ownerId, async (records) => {
      const { id } = await findProfile(records, ownerId, nameOrId);
      for (const thread of await records.threads.touching(ownerId, id))
        await records.threads.save(withdraw(thread, id));
      await records.profiles.delete(id);
      return id;
    });
    await this.erase([id]);
  }

  /** Destroys the keys and all else of profiles that nobody owns any more (X4). */
  async erase(profileIds: string[]): Promise<void> {
    for (const profileId of profileIds) await this.destroy(profileId);
    if (profileIds.length > 0) await this.store.engine.scrub();
  }

  private async destroy(profileId: string): Promise<void> {
    await this.store.records.profiles.delete(profileId);
    await this.saves.erased(profileId);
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
      // After any other failure the commit may have happened, so what is left is housekeeping's to judge.
      if (error instanceof ServiceError) await this.destroy(id);
      throw error;
    }
  }

  private async selectableBy(caller: EnrolCaller | OrbCaller): Promise<(profile: ProfileRecord) => boolean> {
    const { records } = this.store;
    const thread = caller.kind === 'orb' ? await activeThreadOf(records, caller) : undefined;
    const enrolId = thread ? thread.enrolTokenId : caller.tokenId;
    const enrol = enrolId ? await records.tokens.byId(enrolId) : undefined;
    const exposed = thread ? thread.exposure !== 'none' : await isExposed(records, valid(enrol));
    if (!(await records.users.byId(caller.userId))?.profilesEnabled) return () => false;
    return (profile) =>
      (profile.id === thread?.profileId || !agentRefusal(profile, enrol)) && (profile.allowMultiplayer || !exposed);
  }
}
