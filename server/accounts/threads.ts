import { changeWriteAccess, sendsNothing, stricterWriteAccess, WRITABLE } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { CreatedThread, NewThread, Thread, ThreadEnding, ThreadPatch } from '../../shared/protocol/threads.ts';
import { newId } from '../crypto/ids.ts';
import type { TokenRow } from '../store/schema/schema.ts';
import type { Store, Tables, UserTables } from '../store/store.ts';
import type { ThreadRecord } from '../store/tables/threads.ts';
import { type EnrolCaller, requireValidToken, type UserCaller } from './callers.ts';
import { awaitFinalUpload } from './final-upload.ts';
import * as guard from './guard.ts';
import { agentSelectionError, findProfile, isExposed } from './profile-access.ts';
import { checkThreadLimit } from './user-limits.ts';

export async function findThread({ threads }: Tables, ownerId: string, id: string): Promise<ThreadRecord> {
  const thread = await threads.find(ownerId, id);
  if (!thread) throw new ServiceError('not_found', 'There is no such thread; list your threads for their IDs.');
  return thread;
}

/** Applies an update through the guard, with the profiles' settings as this transaction sees them. */
export async function applyThreadUpdate(
  tables: UserTables,
  thread: ThreadRecord,
  update: guard.ThreadUpdate,
): Promise<ThreadRecord> {
  const allowed = new Set<string>();
  for (const id of new Set([update.profileId, thread.profileId, ...thread.mayHold.map((held) => held.profileId)])) {
    if (id && (await tables.profiles.find(thread.ownerId, id))?.allowMultiplayer) allowed.add(id);
  }
  const { profilesEnabled } = tables.user;
  return guard.applyUpdate(thread, update, { profilesEnabled, allowsMultiplayer: (id) => allowed.has(id) });
}

export async function deleteThread({ threads, tokens }: Tables, thread: ThreadRecord): Promise<void> {
  if (thread.enrolTokenId && thread.exposure === 'shared') await tokens.markExposed(thread.enrolTokenId);
  // Stops a guest in the orb from enrolling again with a new ID token, which would give an unshared thread.
  if (thread.externalId && thread.exposure === 'shared')
    await tokens.revoke({ id: (await tokens.enrolTokenFor(thread.ownerId, thread.externalId)).id });
  await tokens.revoke({ id: thread.orbTokenId });
  await threads.delete(thread);
}

/** Saves the thread with a new orb token in place of its old one. */
export async function replaceOrbToken({ threads, tokens }: Tables, thread: ThreadRecord): Promise<string> {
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

/** Creates a thread and its orb token. With `enrol`, the limits of that enrol token apply. */
export async function insertThread(
  tables: UserTables,
  wanted: NewThread,
  enrol?: TokenRow,
): Promise<{ thread: ThreadRecord; orbToken: string }> {
  const userId = tables.user.id;
  const fallback = tables.user.profilesEnabled ? enrol?.profileId : null;
  const choice = wanted.profile === undefined ? fallback : wanted.profile;
  const profile = choice ? await findProfile(tables, userId, choice) : undefined;
  const refusal = enrol && profile && agentSelectionError(profile, enrol);
  if (refusal) throw refusal;
  if (wanted.renew && enrol && sendsNothing(enrol)) {
    throw new ServiceError(
      'forbidden',
      'This token is read-only without renewals; leave out --renew, or ask the owner for a token made with --renew.',
    );
  }

  const externalId = wanted.externalId || null;
  const duplicates = externalId ? await tables.threads.ofHostThread(userId, externalId) : [];
  const holder = duplicates.find((duplicate) => duplicate.externalId);
  if (holder) {
    throw new ServiceError(
      'name_taken',
      `Thread ${holder.id} already has that externalId; use that thread, or delete it first.`,
    );
  }
  await checkThreadLimit(tables, userId);
  const isInherited =
    duplicates.some(({ exposure }) => exposure === 'shared') || (enrol && (await isExposed(tables, enrol)));

  const limit = enrol ?? WRITABLE;
  const id = newId('thr');
  const { token, secret } = await tables.tokens.issue('orb', { userId, threadId: id });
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
  const thread = await applyThreadUpdate(tables, blank, { profileId: profile?.id ?? null });
  await tables.threads.insert(thread);
  return { thread, orbToken: secret };
}

/**
 * Format 1 allowed several threads with one host's thread ID. A guest can reach the orbs of all of them, so sharing one
 * must pass the guard for each (X8).
 */
async function shareDuplicates(tables: UserTables, thread: ThreadRecord): Promise<void> {
  const externalId = thread.externalId ?? thread.formerExternalId;
  for (const duplicate of externalId ? await tables.threads.ofHostThread(thread.ownerId, externalId) : []) {
    if (duplicate.id === thread.id) continue;
    const { exposure } = await applyThreadUpdate(tables, duplicate, { multiplayer: true }).catch((error) => {
      if (!(error instanceof ServiceError)) throw error;
      throw new ServiceError(
        error.code,
        `Thread ${duplicate.id} belongs to the same thread of the host and may hold a profile without Allow in Multiplayer; delete it first.`,
      );
    });
    await tables.threads.save({ ...duplicate, exposure });
  }
}

/** The owner's operations on threads. */
export class Threads {
  constructor(private readonly store: Store) {}

  async create(caller: UserCaller | EnrolCaller, wanted: NewThread): Promise<CreatedThread> {
    if (caller.kind === 'enrol' && wanted.externalId) {
      throw new ServiceError(
        'forbidden',
        "An enrol token cannot claim a host's thread ID; leave out externalId, or make the thread with a user token.",
      );
    }
    const { thread, orbToken } = await this.store.withUserLock(caller.userId, async (tables) =>
      insertThread(
        tables,
        wanted,
        caller.kind === 'enrol' ? requireValidToken(await tables.tokens.byId(caller.tokenId)) : undefined,
      ),
    );
    return { ...(await this.show(thread)), orbToken };
  }

  async list(ownerId: string, externalId?: string): Promise<Thread[]> {
    const { threads, profiles } = this.store.tables;
    const found = await threads.where({ ownerId, externalId });
    const names = new Map((await profiles.ofOwner(ownerId)).map(({ id, name }) => [id, name]));
    const online = await this.store.presence.of(found.map(({ id }) => id));
    return found.map((thread) => view(thread, names, online));
  }

  async get(ownerId: string, id: string): Promise<Thread> {
    return this.show(await findThread(this.store.tables, ownerId, id));
  }

  async update(
    ownerId: string,
    id: string,
    { profile, title, readOnly, renew, ...flags }: ThreadPatch,
  ): Promise<Thread> {
    const saved = await this.store.withUserLock(ownerId, async (tables) => {
      const thread = await findThread(tables, ownerId, id);
      const update: guard.ThreadUpdate = { ...flags };
      if (profile !== undefined) update.profileId = profile && (await findProfile(tables, ownerId, profile)).id;
      // The owner's setting replaces the one that the orb chose.
      if (readOnly !== undefined || renew !== undefined)
        Object.assign(
          update,
          changeWriteAccess(guard.effectiveWriteAccess(thread), { readOnly, renew }),
          guard.toOrbWriteAccess(WRITABLE),
        );
      if (thread.archived && update.archived === false) await checkThreadLimit(tables, ownerId);
      const next = await applyThreadUpdate(tables, thread, update);
      if (update.multiplayer) await shareDuplicates(tables, thread);
      return tables.threads.save(title === undefined ? next : { ...next, title: title || null });
    });
    return this.show(saved);
  }

  async delete(ownerId: string, id: string, { discard }: ThreadEnding = {}): Promise<void> {
    if (!discard) await this.archiveAndAwaitUpload(ownerId, id);
    return this.store.withUserLock(ownerId, async (tables) =>
      deleteThread(tables, await findThread(tables, ownerId, id)),
    );
  }

  /** Deletes each temporary thread whose orb has been offline since a call more than `ABANDONED_MS` ago. */
  async expire(now: number): Promise<void> {
    const temporary = await this.store.tables.threads.where({ temporary: true });
    for (const { ownerId, id } of temporary) {
      // Check presence for each thread separately, since an orb may reconnect during this loop.
      const online = await this.store.presence.of([id]);
      await this.store.withUserLock(ownerId, async (tables) => {
        const thread = await tables.threads.find(ownerId, id);
        const offlineSince = online.has(id) ? null : (thread?.offlineSince ?? now);
        if (thread && offlineSince !== null && now - offlineSince > ABANDONED_MS) await deleteThread(tables, thread);
        else if (thread && offlineSince !== thread.offlineSince) await tables.threads.save({ ...thread, offlineSince });
      });
    }
  }

  async reset(ownerId: string, id: string, { discard }: ThreadEnding = {}): Promise<{ orbToken: string }> {
    const wasArchivedHere = !discard && (await this.archiveAndAwaitUpload(ownerId, id));
    return this.store.withUserLock(ownerId, async (tables) => {
      const fresh = guard.reset(await findThread(tables, ownerId, id));
      const thread = wasArchivedHere ? await applyThreadUpdate(tables, fresh, { archived: false }) : fresh;
      return { orbToken: await replaceOrbToken(tables, { ...thread, appliedId: null }) };
    });
  }

  /**
   * Archives the thread of an online orb, and waits while the orb closes Chrome, sends its changes and saves (P9).
   * Returns true if this call archived the thread.
   */
  private async archiveAndAwaitUpload(ownerId: string, id: string): Promise<boolean> {
    if (!(await this.store.presence.of([id])).has(id)) return false;
    const wasArchivedHere = await this.store.withUserLock(ownerId, async (tables) => {
      const thread = await findThread(tables, ownerId, id);
      const archived = await applyThreadUpdate(tables, thread, { archived: true });
      if (thread.archived || !guard.hasFinalUpload(archived)) return false;
      await tables.threads.save(archived);
      return true;
    });
    await awaitFinalUpload(this.store, ownerId, id);
    return wasArchivedHere;
  }

  private async show(thread: ThreadRecord): Promise<Thread> {
    const names = new Map<string, string>();
    for (const id of new Set([thread.profileId, thread.appliedId, ...thread.mayHold.map((held) => held.profileId)])) {
      const profile = id && (await this.store.tables.profiles.find(thread.ownerId, id));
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
    ...guard.effectiveWriteAccess(thread),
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
