import { changeWriteAccess, sendsNothing, stricterWriteAccess, WRITABLE } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { CreatedThread, NewThread, Thread, ThreadEnding, ThreadPatch } from '../../shared/protocol/threads.ts';
import { newId } from '../crypto/ids.ts';
import type { TokenRow } from '../store/schema/schema.ts';
import type { OwnerRecords, Records, Store } from '../store/store.ts';
import type { ThreadRecord } from '../store/tables/threads.ts';
import { type EnrolCaller, type UserCaller, valid } from './callers.ts';
import { awaitLastSave } from './final-upload.ts';
import * as guard from './guard.ts';
import { agentRefusal, findProfile, isExposed } from './profile-access.ts';
import { checkRoomForThread } from './user-limits.ts';

export async function findThread({ threads }: Records, ownerId: string, id: string): Promise<ThreadRecord> {
  const thread = await threads.find(ownerId, id);
  if (!thread) throw new ServiceError('not_found', 'There is no such thread; list your threads for their IDs.');
  return thread;
}

/** Puts a wish to the guard, with the facts as they are inside this transaction. */
export async function granted(records: OwnerRecords, thread: ThreadRecord, wish: guard.Wish): Promise<ThreadRecord> {
  const allowed = new Set<string>();
  for (const id of new Set([wish.profileId, thread.profileId, ...thread.mayHold.map((held) => held.profileId)])) {
    if (id && (await records.profiles.find(thread.ownerId, id))?.allowMultiplayer) allowed.add(id);
  }
  const { profilesEnabled } = records.user;
  return guard.grant(thread, wish, { profilesEnabled, allowsMultiplayer: (id) => allowed.has(id) });
}

export async function deleteThread({ threads, tokens }: Records, thread: ThreadRecord): Promise<void> {
  if (thread.enrolTokenId && thread.exposure === 'shared') await tokens.markExposed(thread.enrolTokenId);
  // A guest in its orb must not start afresh with a new ID token.
  if (thread.externalId && thread.exposure === 'shared')
    await tokens.revoke({ id: (await tokens.standingFor(thread.ownerId, thread.externalId)).id });
  await tokens.revoke({ id: thread.orbTokenId });
  await threads.delete(thread);
}

/** Saves the thread with a new orb token in place of its old one. */
export async function replaceOrbToken({ threads, tokens }: Records, thread: ThreadRecord): Promise<string> {
  await tokens.revoke({ id: thread.orbTokenId });
  const { token, secret } = await tokens.issue('orb', { userId: thread.ownerId, threadId: thread.id });
  await threads.save({ ...thread, orbTokenId: token.id });
  return secret;
}

const ABANDONED_MS = 30 * 60_000;

const BLANK = {
  profileId: null,
  assignedId: null,
  appliedId: null,
  generation: 0,
  orbReadOnly: false,
  orbRenew: false,
  multiplayer: false,
  archived: false,
  revision: 0,
  offlineSince: null,
} as const;

/** Makes a thread and its orb token, for the owner or within what an enrol token may do. */
export async function insertThread(
  records: OwnerRecords,
  wanted: NewThread,
  enrol?: TokenRow,
): Promise<{ thread: ThreadRecord; orbToken: string }> {
  const userId = records.user.id;
  const fallback = records.user.profilesEnabled ? enrol?.profileId : null;
  const choice = wanted.profile === undefined ? fallback : wanted.profile;
  const profile = choice ? await findProfile(records, userId, choice) : undefined;
  const refusal = enrol && profile && agentRefusal(profile, enrol);
  if (refusal) throw refusal;
  if (wanted.renew && enrol && sendsNothing(enrol)) {
    throw new ServiceError(
      'forbidden',
      'This token is read-only without renewals; leave out --renew, or ask the owner for a token made with --renew.',
    );
  }

  const externalId = wanted.externalId || null;
  const twins = externalId ? await records.threads.ofHostThread(userId, externalId) : [];
  const holder = twins.find((twin) => twin.externalId);
  if (holder) {
    throw new ServiceError(
      'name_taken',
      `Thread ${holder.id} already has that externalId; use that thread, or delete it first.`,
    );
  }
  await checkRoomForThread(records, userId);
  const isInherited =
    twins.some(({ exposure }) => exposure === 'shared') || (enrol && (await isExposed(records, enrol)));

  const limit = enrol ?? WRITABLE;
  const id = newId('thr');
  const { token, secret } = await records.tokens.issue('orb', { userId, threadId: id });
  const blank: ThreadRecord = {
    ...BLANK,
    id,
    ownerId: userId,
    title: wanted.title || null,
    externalId,
    formerExternalId: null,
    enrolTokenId: enrol?.id ?? null,
    temporary: !!wanted.temporary,
    orbTokenId: token.id,
    ...stricterWriteAccess(changeWriteAccess(limit, wanted), limit),
    exposure: isInherited ? 'inherited' : 'none',
    mayHold: [],
    createdAt: Date.now(),
  };
  const thread = await granted(records, blank, { profileId: profile?.id ?? null });
  await records.threads.insert(thread);
  return { thread, orbToken: secret };
}

/** A guest of a host's thread can reach the orbs of its twins too, so the guard must agree for each (X8). */
async function shareTwins(records: OwnerRecords, thread: ThreadRecord): Promise<void> {
  const externalId = thread.externalId ?? thread.formerExternalId;
  for (const twin of externalId ? await records.threads.ofHostThread(thread.ownerId, externalId) : []) {
    if (twin.id === thread.id) continue;
    const { exposure } = await granted(records, twin, { multiplayer: true }).catch((error) => {
      if (!(error instanceof ServiceError)) throw error;
      throw new ServiceError(
        error.code,
        `Thread ${twin.id} belongs to the same thread of the host and may hold a profile without Allow in Multiplayer; delete it first.`,
      );
    });
    await records.threads.save({ ...twin, exposure });
  }
}

/** What an owner does with threads. */
export class Threads {
  constructor(private readonly store: Store) {}

  async create(caller: UserCaller | EnrolCaller, wanted: NewThread): Promise<CreatedThread> {
    if (caller.kind === 'enrol' && wanted.externalId) {
      throw new ServiceError(
        'forbidden',
        "An enrol token cannot claim a host's thread ID; leave out externalId, or make the thread with a user token.",
      );
    }
    const { thread, orbToken } = await this.store.asOwner(caller.userId, async (records) =>
      insertThread(
        records,
        wanted,
        caller.kind === 'enrol' ? valid(await records.tokens.byId(caller.tokenId)) : undefined,
      ),
    );
    return { ...(await this.show(thread)), orbToken };
  }

  async list(ownerId: string, externalId?: string): Promise<Thread[]> {
    const { threads, profiles } = this.store.records;
    const found = await threads.where({ ownerId, externalId });
    const names = new Map((await profiles.ofOwner(ownerId)).map(({ id, name }) => [id, name]));
    const online = await this.store.presence.of(found.map(({ id }) => id));
    return found.map((thread) => view(thread, names, online));
  }

  async get(ownerId: string, id: string): Promise<Thread> {
    return this.show(await findThread(this.store.records, ownerId, id));
  }

  async update(
    ownerId: string,
    id: string,
    { profile, title, readOnly, renew, ...flags }: ThreadPatch,
  ): Promise<Thread> {
    const saved = await this.store.asOwner(ownerId, async (records) => {
      const thread = await findThread(records, ownerId, id);
      const wish: guard.Wish = { ...flags };
      if (profile !== undefined) wish.profileId = profile && (await findProfile(records, ownerId, profile)).id;
      // The owner's word replaces what the orb chose.
      if (readOnly !== undefined || renew !== undefined)
        Object.assign(wish, changeWriteAccess(guard.termsOf(thread), { readOnly, renew }), guard.asOrbTerms(WRITABLE));
      if (thread.archived && wish.archived === false) await checkRoomForThread(records, ownerId);
      const next = await granted(records, thread, wish);
      if (wish.multiplayer) await shareTwins(records, thread);
      return records.threads.save(title === undefined ? next : { ...next, title: title || null });
    });
    return this.show(saved);
  }

  async delete(ownerId: string, id: string, { discard }: ThreadEnding = {}): Promise<void> {
    if (!discard) await this.letOrbSave(ownerId, id);
    return this.store.asOwner(ownerId, async (records) =>
      deleteThread(records, await findThread(records, ownerId, id)),
    );
  }

  /** Deletes the temporary threads whose orb was away at an earlier call, long enough ago, and still is. */
  async expire(now: number): Promise<void> {
    const temporary = await this.store.records.threads.where({ temporary: true });
    for (const { ownerId, id } of temporary) {
      // Asked for each in turn, since an orb may come back while the others are dealt with.
      const online = await this.store.presence.of([id]);
      await this.store.asOwner(ownerId, async (records) => {
        const thread = await records.threads.find(ownerId, id);
        const offlineSince = online.has(id) ? null : (thread?.offlineSince ?? now);
        if (thread && offlineSince !== null && now - offlineSince > ABANDONED_MS) await deleteThread(records, thread);
        else if (thread && offlineSince !== thread.offlineSince)
          await records.threads.save({ ...thread, offlineSince });
      });
    }
  }

  async reset(ownerId: string, id: string, { discard }: ThreadEnding = {}): Promise<{ orbToken: string }> {
    const wasArchivedHere = !discard && (await this.letOrbSave(ownerId, id));
    return this.store.asOwner(ownerId, async (records) => {
      const fresh = guard.reset(await findThread(records, ownerId, id));
      const thread = wasArchivedHere ? await granted(records, fresh, { archived: false }) : fresh;
      return { orbToken: await replaceOrbToken(records, { ...thread, appliedId: null }) };
    });
  }

  /**
   * Archives the thread of an online orb, which makes the orb close Chrome, send its changes and save, and waits for
   * that (P9). True if the thread was not archived before.
   */
  private async letOrbSave(ownerId: string, id: string): Promise<boolean> {
    if (!(await this.store.presence.of([id])).has(id)) return false;
    const wasArchivedHere = await this.store.asOwner(ownerId, async (records) => {
      const thread = await findThread(records, ownerId, id);
      const archived = await granted(records, thread, { archived: true });
      if (thread.archived || !guard.isHandingIn(archived)) return false;
      await records.threads.save(archived);
      return true;
    });
    await awaitLastSave(this.store, ownerId, id);
    return wasArchivedHere;
  }

  private async show(thread: ThreadRecord): Promise<Thread> {
    const names = new Map<string, string>();
    for (const id of new Set([thread.profileId, thread.appliedId, ...thread.mayHold.map((held) => held.profileId)])) {
      const profile = id && (await this.store.records.profiles.find(thread.ownerId, id));
      if (profile) names.set(profile.id, profile.name);
    }
    return view(thread, names, await this.store.presence.of([thread.id]));
  }
}

function view(thread: ThreadRecord, names: Map<string | null, string>, online: Map<string, number>): Thread {
  const { id, title, externalId, profileId, multiplayer, archived } = thread;
  return {
    id,
    title,
    externalId,
    profile: names.get(profileId) ?? null,
    profileId,
    ...guard.termsOf(thread),
    multiplayer,
    wasShared: thread.exposure !== 'none',
    archived,
    online: online.has(id),
    ready: online.get(id) === thread.generation && thread.appliedId === thread.assignedId,
    appliedProfile: names.get(thread.appliedId) ?? null,
    clearing: guard.isClearing(thread),
    mayHold: thread.mayHold.map((held) => ({ id: held.profileId, name: names.get(held.profileId) ?? null })),
    createdAt: new Date(thread.createdAt).toISOString(),
  };
}
