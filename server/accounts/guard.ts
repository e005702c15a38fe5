import { FINAL_UPLOAD_MS } from '../../shared/model/limits.ts';
import { sendsNothing, stricterWriteAccess, WRITABLE, type WriteAccess } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { FinalUpload, HeldProfile, ThreadState } from '../store/schema/thread-state.ts';

// The multiplayer guard: every transition of a thread's state, as pure functions. The invariant is that a thread which
// a guest may have reached never has a profile without Allow in Multiplayer.

export type ThreadUpdate = Partial<
  Pick<ThreadState, 'profileId' | 'readOnly' | 'renew' | 'orbReadOnly' | 'orbRenew' | 'multiplayer' | 'archived'>
>;

export interface GuardContext {
  profilesEnabled: boolean;
  /** False for a profile that no longer exists. */
  allowsMultiplayer(profileId: string): boolean;
}

const REFUSALS = {
  profile_in_use:
    'This thread uses a profile without Allow in Multiplayer; choose No Profile first, or allow that profile.',
  profile_clearing:
    'The orb has not yet confirmed that its last profile is gone; wait until it is online and has cleared it, or reset the thread.',
  profile_not_multiplayer:
    'A multiplayer thread takes only profiles with Allow in Multiplayer; turn that on, or choose another profile.',
  orb_was_shared:
    'A guest may still have access to this orb or its enrol token; reset the shared thread, or choose a profile with Allow in Multiplayer.',
} as const;

const refusal = (code: keyof typeof REFUSALS) => new ServiceError(code, REFUSALS[code]);

export const profilesOff = () =>
  new ServiceError('forbidden', 'Profiles are switched off; turn them on in Settings › Experimental Features.');

export const orbWriteAccess = (thread: ThreadState): WriteAccess => ({
  readOnly: thread.orbReadOnly,
  renew: thread.orbRenew,
});
export const toOrbWriteAccess = ({ readOnly, renew }: WriteAccess) => ({ orbReadOnly: readOnly, orbRenew: renew });
/** The stricter of what the owner set and what the orb set. */
export const effectiveWriteAccess = (thread: ThreadState) => stricterWriteAccess(thread, orbWriteAccess(thread));
export const isClearing = (thread: ThreadState) => thread.mayHold.some((held) => held.profileId !== thread.assignedId);
export const hasFinalUpload = (thread: ThreadState) => thread.mayHold.some((held) => held.handIn);
export const mayHold = (thread: ThreadState, profileId: string | null) =>
  thread.mayHold.some((held) => held.profileId === profileId);

/** Applies the whole update, or throws if it would break the invariant (G1, G2, G5). */
export function applyUpdate<T extends ThreadState>(thread: T, update: ThreadUpdate, context: GuardContext): T {
  const next = { ...thread, ...update };
  const isPrivate = (profileId: string | null) => profileId !== null && !context.allowsMultiplayer(profileId);
  const isNewChoice = next.profileId !== thread.profileId;
  if (isNewChoice && next.profileId && !context.profilesEnabled) throw profilesOff();
  if (isPrivate(next.profileId)) {
    if (next.multiplayer) throw refusal(isNewChoice ? 'profile_not_multiplayer' : 'profile_in_use');
    if (next.exposure !== 'none') throw refusal('orb_was_shared');
  }
  if (update.multiplayer) {
    if (next.mayHold.some(({ profileId }) => isPrivate(profileId))) throw refusal('profile_clearing');
    next.exposure = 'shared';
  }
  return assign(
    next,
    next.archived || !context.profilesEnabled ? null : next.profileId,
    finalUploadFor(effectiveWriteAccess(thread)),
  );
}

/** A final upload may contain only what the orb was allowed to send while it had the profile. */
function finalUploadFor(writeAccess: WriteAccess): FinalUpload | undefined {
  if (sendsNothing(writeAccess)) return undefined;
  return writeAccess.renew ? { renewalsOnly: true } : {};
}

function assign<T extends ThreadState>(thread: T, assignedId: string | null, handIn?: FinalUpload): T {
  if (assignedId === thread.assignedId) return thread;
  const heldProfiles = thread.mayHold.map((held): HeldProfile => {
    const { profileId } = held;
    if (profileId === thread.assignedId && handIn) return { profileId, handIn };
    return profileId === assignedId ? { profileId } : held;
  });
  return { ...thread, assignedId, generation: thread.generation + 1, mayHold: heldProfiles };
}

/** Removes a profile with no final upload, because it was deleted (X4) or is no longer allowed here (G3). */
export function withdrawProfile<T extends ThreadState>(thread: T, profileId: string): T {
  const heldProfiles = thread.mayHold.map((held) => (held.profileId === profileId ? { profileId } : held));
  const next = { ...thread, mayHold: heldProfiles };
  return thread.profileId === profileId ? assign({ ...next, profileId: null }, null) : next;
}

/** Records that a profile may be on the orb's disk. Call it before sending any data, and when the orb reports some. */
export function recordMayHold<T extends ThreadState>(thread: T, profileId: string): T {
  return mayHold(thread, profileId) ? thread : { ...thread, mayHold: [...thread.mayHold, { profileId }] };
}

/**
 * Applies an orb's report of which profile is on its disk. A report for an older generation is ignored. The assigned
 * profile stays listed, since its data may arrive at any time.
 */
export function confirmHeldProfile<T extends ThreadState>(thread: T, generation: number, holds: string | null): T {
  if (generation !== thread.generation) return thread;
  return {
    ...thread,
    mayHold: thread.mayHold.filter(({ profileId }) => [holds, thread.assignedId].includes(profileId)),
  };
}

/** Call before sending an assignment. Starts the deadline of each new final upload, and ends the overdue ones. */
export function advanceFinalUploads<T extends ThreadState>(thread: T, now: number): T {
  const heldProfiles = thread.mayHold.map(({ profileId, handIn }): HeldProfile => {
    const until = handIn && (handIn.until ?? now + FINAL_UPLOAD_MS);
    return until && until > now ? { profileId, handIn: { ...handIn, until } } : { profileId };
  });
  return { ...thread, mayHold: heldProfiles };
}

/** The owner declares that the orb was replaced (G5). A thread that is still multiplayer stays marked as shared. */
export function reset<T extends ThreadState>(thread: T): T {
  const exposure = thread.multiplayer ? 'shared' : 'none';
  return { ...thread, exposure, mayHold: [], ...toOrbWriteAccess(WRITABLE), generation: thread.generation + 1 };
}
