import { isDeepStrictEqual } from 'node:util';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { changeWriteAccess, isSameWriteAccess, sendsNothing, WRITABLE } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Assignment } from '../../shared/protocol/sync.ts';
import type { OrbChoice } from '../../shared/protocol/threads.ts';
import type { Store, Tables } from '../store/store.ts';
import type { ThreadRecord } from '../store/tables/threads.ts';
import type { OrbAccess, OrbState } from '../sync/interfaces.ts';
import { type OrbCaller, requireValidToken, unknownToken } from './callers.ts';
import * as guard from './guard.ts';
import { agentSelectionError, findProfile } from './profile-access.ts';
import { applyThreadUpdate, deleteThread } from './threads.ts';

/** The orb's thread, as long as its token is good. */
async function threadOf({ threads, tokens }: Tables, orb: OrbCaller): Promise<ThreadRecord> {
  const thread = await threads.find(orb.userId, orb.threadId);
  // Read second, so that a thread which is gone is always explained by its token.
  requireValidToken(await tokens.byId(orb.tokenId));
  if (!thread) throw unknownToken();
  return thread;
}

/** The same, for what an archived thread's token may not do (P9). */
export async function activeThreadOf(tables: Tables, orb: OrbCaller): Promise<ThreadRecord> {
  const thread = await threadOf(tables, orb);
  if (!thread.archived) return thread;
  throw new ServiceError('unauthorized', 'This thread is archived, which suspends its token; unarchive it first.');
}

/** What an orb does with its own thread. */
export class Orbs {
  constructor(private readonly store: Store) {}

  async currentAccess(orb: OrbCaller): Promise<OrbAccess> {
    return this.describe(await this.updateThread(orb, (thread) => guard.advanceFinalUploads(thread, Date.now())));
  }

  async recordMayHold(orb: OrbCaller, profileId: string): Promise<OrbAccess> {
    const held = await this.updateThread(orb, (thread) =>
      guard.advanceFinalUploads(
        thread.assignedId === profileId ? guard.recordMayHold(thread, profileId) : thread,
        Date.now(),
      ),
    );
    return this.describe(held);
  }

  async reportState(orb: OrbCaller, { generation, holds }: OrbState): Promise<void> {
    // What it claims to hold can only close the guard, but it must not be able to grow the record without end.
    const appliedId = holds?.startsWith('prf_') && /^\w+$/.test(holds) ? holds : null;
    const exists = appliedId && (await this.store.tables.profiles.find(orb.userId, appliedId));
    await this.updateThread(orb, (thread) => {
      const confirmed = guard.confirmHeldProfile(thread, generation, holds);
      return { ...(exists ? guard.recordMayHold(confirmed, appliedId) : confirmed), appliedId };
    });
  }

  /**
   * Throws unless the orb may read or write this profile now (X1): reading needs it assigned, and is put on record
   * for the guard; writing needs it assigned or its hand-in still open, and not read-only. Gives its excluded hosts.
   */
  async authorize(orb: OrbCaller, profileId: string, access: 'read' | 'write'): Promise<NeverSync> {
    const { assignment, renewalsOnly } = await this.recordMayHold(orb, profileId);
    const isAssigned = assignment.profile?.id === profileId;
    if (!isAssigned && !(access === 'write' && assignment.handIn.includes(profileId))) {
      throw new ServiceError('not_found', "That profile is not this thread's; choose it for the thread first.");
    }
    if (access === 'write' && (isAssigned ? assignment.readOnly : renewalsOnly.includes(profileId))) {
      throw new ServiceError('forbidden', 'This thread uses its profile read-only; ask the owner to lift that.');
    }
    const profile = await findProfile(this.store.tables, orb.userId, profileId);
    return new NeverSync(this.store.neverSyncOf(profile));
  }

  async choose(orb: OrbCaller, choice: OrbChoice): Promise<Assignment> {
    await this.store.withUserLock(orb.userId, async (tables) => {
      const thread = await activeThreadOf(tables, orb);
      const profile = choice.profile === null ? undefined : await findProfile(tables, orb.userId, choice.profile);
      const isInUse = (profile?.id ?? null) === thread.profileId;
      if (profile && !isInUse) {
        const refusal = agentSelectionError(
          profile,
          thread.enrolTokenId ? await tables.tokens.byId(thread.enrolTokenId) : undefined,
        );
        if (refusal) throw refusal;
      }
      if (profile && !tables.user.profilesEnabled) throw guard.profilesOff();
      if (choice.renew && sendsNothing(thread)) {
        throw new ServiceError(
          'forbidden',
          'This thread was made read-only without renewals; leave out --renew, or ask the owner to allow renewals for it.',
        );
      }
      const writeAccess = changeWriteAccess(isInUse ? guard.orbWriteAccess(thread) : WRITABLE, choice);
      if (isInUse && isSameWriteAccess(writeAccess, guard.orbWriteAccess(thread))) return;
      const update = { profileId: profile?.id ?? null, ...guard.toOrbWriteAccess(writeAccess) };
      await tables.threads.save(await applyThreadUpdate(tables, thread, update));
    });
    return (await this.currentAccess(orb)).assignment;
  }

  /** A short-lived orb clears up after itself. A lasting thread that the owner made is the owner's to delete. */
  leave(orb: OrbCaller): Promise<void> {
    return this.store.withUserLock(orb.userId, async (tables) => {
      const thread = await activeThreadOf(tables, orb);
      if (!(thread.enrolTokenId || thread.temporary) || thread.exposure === 'shared') {
        throw new ServiceError('forbidden', 'Only the owner can delete this thread; ask them to.');
      }
      await deleteThread(tables, thread);
    });
  }

  /** Most steps change nothing, as when a fleet reconnects, and those take no lock and cause no write. */
  private async updateThread(orb: OrbCaller, next: (thread: ThreadRecord) => ThreadRecord): Promise<ThreadRecord> {
    const seen = await threadOf(this.store.tables, orb);
    if (isDeepStrictEqual(next(seen), seen)) return seen;
    return this.store.withUserLock(orb.userId, async (tables) => {
      const thread = await threadOf(tables, orb);
      const changed = next(thread);
      const { assignedId } = thread;
      if (assignedId && guard.mayHold(changed, assignedId) && !guard.mayHold(thread, assignedId)) {
        await tables.activity.append(assignedId, { at: Date.now(), kind: 'used', site: null, threadId: thread.id });
      }
      return isDeepStrictEqual(changed, thread) ? thread : tables.threads.save(changed);
    });
  }

  private async describe(thread: ThreadRecord): Promise<OrbAccess> {
    const { assignedId, revision } = thread;
    const profile = assignedId ? await this.store.tables.profiles.find(thread.ownerId, assignedId) : undefined;
    const handIn = thread.mayHold.filter((held) => held.handIn);
    const assignment: Assignment = {
      threadId: thread.id,
      generation: thread.generation,
      profile: profile ? { id: profile.id, name: profile.name } : null,
      ...guard.effectiveWriteAccess(thread),
      neverSync: this.store.neverSyncOf(profile),
      handIn: handIn.map(({ profileId }) => profileId),
    };
    const ends = handIn.flatMap((held) => held.handIn?.until ?? []);
    const finalUploadEnds = ends.length > 0 ? Math.min(...ends) : undefined;
    const renewalsOnly = handIn.flatMap((held) => (held.handIn?.renewalsOnly ? held.profileId : []));
    if (profile && assignment.renew) renewalsOnly.push(profile.id);
    return {
      revision,
      assignment,
      isMayHoldRecorded: guard.mayHold(thread, assignedId),
      finalUploadEnds,
      renewalsOnly,
    };
  }
}
