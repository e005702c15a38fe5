import { changeTerms, sendsNothing, stricterTerms, WRITABLE } from '../../shared/model/read-only.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { CreatedThread, NewThread, Thread, ThreadPatch } from '../../shared/protocol/threads.ts';
import { type EnrolCaller, type UserCaller, valid } from '../auth/callers.ts';
import { newId } from '../crypto/ids.ts';
import { agentRefusal, findProfile, isExposed } from '../profiles/reach.ts';
import type { OwnerRecords, Records, Store } from '../store/store.ts';
import type { ThreadRecord } from '../store/threads.ts';
import * as guard from './guard.ts';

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

/** What an owner does with threads. */
export class Threads {
  constructor(private readonly store: Store) {}

  async create(caller: UserCaller | EnrolCaller, wanted: NewThread): Promise<CreatedThread> {
    const { userId } = caller;
    const { thread, orbToken } = await this.store.asOwner(userId, async (records) => {
      const enrol = caller.kind === 'enrol' ? valid(await records.tokens.byId(caller.tokenId)) : undefined;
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

      const limit = enrol ?? WRITABLE;
      const id = newId('thr');
      const { token, secret } = await records.tokens.issue('orb', { userId, threadId: id });
      const blank: ThreadRecord = {
        ...BLANK,
        id,
        ownerId: userId,
        title: wanted.title || null,
        externalId: wanted.externalId ?? null,
        enrolTokenId: enrol?.id ?? null,
        temporary: !!wanted.temporary,
        orbTokenId: token.id,
        ...stricterTerms(changeTerms(limit, wanted), limit),
        exposure: enrol && (await isExposed(records, enrol)) ? 'inherited' : 'none',
        mayHold: [],
        createdAt: Date.now(),
      };
      const thread = await granted(records, blank, { profileId: profile?.id ?? null });
      await records.threads.insert(thread);
      return { thread, orbToken: secret };
    });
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
        Object.assign(wish, changeTerms(guard.termsOf(thread), { readOnly, renew }), guard.asOrbTerms(WRITABLE));
      const next = await granted(records, thread, wish);
      return records.threads.save(title === undefined ? next : { ...next, title: title || null });
    });
    return this.show(saved);
  }

  delete(ownerId: string, id: string): Promise<void> {
    return this.store.asOwner(ownerId, async (records) =>
      deleteThread(records, await findThread(records, ownerId, id)),
    );
  }

  /** Deletes the temporary threads whose orb was away at an earlier call, long enough ago, and still is. */
  async expire(now: number): Promise<void> {
    const temporary = await this.store.records.threads.where({ temporary: true });
    const online = await this.store.presence.of(temporary.map(({ id }) => id));
    for (const { ownerId, id } of temporary) {
      await this.store.asOwner(ownerId, async (records) => {
        const thread = await records.threads.find(ownerId, id);
        const offlineSince = online.has(id) ? null : (thread?.offlineSince ?? now);
        if (thread && offlineSince !== null && now - offlineSince > ABANDONED_MS) await deleteThread(records, thread);
        else if (thread && offlineSince !== thread.offlineSince)
          await records.threads.save({ ...thread, offlineSince });
      });
    }
  }

  reset(ownerId: string, id: string): Promise<{ orbToken: string }> {
    return this.store.asOwner(ownerId, async (records) => {
      const thread = await findThread(records, ownerId, id);
      return { orbToken: await replaceOrbToken(records, { ...guard.reset(thread), appliedId: null }) };
    });
  }

  private async show(thread: ThreadRecord): Promise<Thread> {
    const names = new Map<string, string>();
    for (const id of new Set([thread.profileId, thread.appliedId])) {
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
    createdAt: new Date(thread.createdAt).toISOString(),
  };
}
