import { isDeepStrictEqual } from 'node:util';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { changeWriteAccess, isSameWriteAccess, sendsNothing, WRITABLE } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Assignment } from '../../shared/protocol/sync.ts';
import type { OrbChoice, OrbTitle } from '../../shared/protocol/threads.ts';
import type { Store, Tables } from '../store/store.ts';
import type { ThreadRecord } from '../store/tables/threads.ts';
import type { OrbAccess, OrbState } from '../sync/interfaces.ts';
import { type OrbCaller, requireValidToken, unknownToken } from './callers.ts';
import * as guard from './guard.ts';
import { agentSelectionError, findProfile } from './profile-access.ts';
import { applyThreadUpdate, deleteThread } from './threads.ts';

/** Returns the orb's thread, or throws if the orb's token is no longer valid. */
async function threadOf({ threads, tokens }: Tables, orb: OrbCaller): Promise<ThreadRecord> {
  const thread = await threads.find(orb.userId, orb.threadId);
  // The token is read after the thread, so that a deleted thread is always reported as a revoked token.
  requireValidToken(await tokens.byId(orb.tokenId));
  if (!thread) throw unknownToken();
  return thread;
}

/** Like `threadOf`, but also throws if the thread is archived (P9). */
export async function activeThreadOf(tables: Tables, orb: OrbCaller): Promise<ThreadRecord> {
  const thread = await threadOf(tables, orb);
  if (!thread.archived) return thread;
  throw new ServiceError('unauthorized', 'This thread is archived, which suspends its token; unarchive it first.');
}

/** The operations that an orb performs on its own thread. */
export class Orbs {
  constructor(private readonly store: Store) {}

  async currentAccess(orb: OrbCaller): Promise<OrbAccess> {
    return this.describe(await this.updateThread(orb, (thread) => guard.advanceFinalUploads(thread, Date.now())));
  }

  async setTitle(orb: OrbCaller, { title, isDefault }: OrbTitle): Promise<void> {
    await this.updateThread(orb, (thread) => (isDefault && thread.title ? thread : { ...thread, title }));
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
    // A false report can only make the guard stricter. Unknown IDs are ignored, so that `mayHold` stays bounded.
    const appliedId = holds?.startsWith('prf_') && /^\w+$/.test(holds) ? holds : null;
    const exists = appliedId && (await this.store.tables.profiles.find(orb.userId, appliedId));
    await this.updateThread(orb, (thread) => {
      const confirmed = guard.confirmHeldProfile(thread, generation, holds);
      return { ...(exists ? guard.recordMayHold(confirmed, appliedId) : confirmed), appliedId };
    });
  }

  /**
   * Throws unless the orb may read or write this profile now (X1). Reading needs the profile to be assigned, and is
   * recorded for the guard. Writing is also allowed during a final upload, but never to a read-only thread. Returns the
   * profile's never-sync hosts.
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

  /**
   * Lets a short-lived orb delete its own thread. Only the owner can delete a shared thread, or a permanent one that
   * the owner created.
   */
  leave(orb: OrbCaller): Promise<void> {
    return this.store.withUserLock(orb.userId, async (tables) => {
      const thread = await activeThreadOf(tables, orb);
      if (!(thread.enrolTokenId || thread.temporary) || thread.exposure === 'shared') {
        throw new ServiceError('forbidden', 'Only the owner can delete this thread; ask them to.');
      }
      await deleteThread(tables, thread);
    });
  }

  /** Most calls change nothing, as when many orbs reconnect. Those calls take no lock and write nothing. */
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
