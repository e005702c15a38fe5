import { changeWriteAccess, isSameWriteAccess, type WriteAccess } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Assignment } from '../../shared/protocol/sync.ts';
import { Failure, withoutNextStep } from '../util/failure.ts';
import type { OrbDependencies } from './dependencies.ts';
import { flushAndSave } from './flush.ts';
import type { LifeCycle } from './life-cycle.ts';

const ASSIGNMENT_MS = 15_000;

export interface Choice extends Partial<WriteAccess> {
  /** A name or an ID, or null for no profile. */
  profile: string | null;
  discard?: boolean;
}

type Dependencies = Pick<OrbDependencies, 'uplink' | 'profiles' | 'saves' | 'conditions'>;

function isAssigned(assignment: Assignment, { profile, ...wanted }: Choice): boolean {
  if (!assignment.profile || profile === null) return !assignment.profile && profile === null;
  const { id, name } = assignment.profile;
  return (
    (profile === id || profile.toLowerCase() === name.toLowerCase()) &&
    isSameWriteAccess(changeWriteAccess(assignment, wanted), assignment)
  );
}

/** Returns once the new assignment has come back over the sync socket. */
async function tellServer({ uplink, conditions }: Dependencies, { profile, readOnly, renew }: Choice): Promise<void> {
  const chosen = await uplink.choose({ profile, readOnly, renew });
  uplink.retry();
  const hasArrived = () =>
    uplink.assignment.generation > chosen.generation ||
    (uplink.assignment.generation === chosen.generation && isSameWriteAccess(uplink.assignment, chosen));
  if (await conditions.until(hasArrived, ASSIGNMENT_MS)) return;
  throw new Failure(
    'The server took the choice, but its WebSocket is out of reach; check that /v1/sync gets through any proxy.',
  );
}

/** `use` and `none` (P3). They change nothing unless the current profile is saved first, or discarded (D2). */
export async function choose(
  deps: Dependencies,
  lifeCycle: Pick<LifeCycle, 'browser' | 'losses' | 'converge'>,
  choice: Choice,
): Promise<void> {
  const { uplink, profiles, conditions } = deps;
  // The assignment that was stored by the agent's last run may be out of date.
  await conditions.until(() => uplink.state.is !== 'connecting', ASSIGNMENT_MS);
  if (isAssigned(uplink.assignment, choice)) return lifeCycle.converge();

  const lossesBefore = lifeCycle.losses;
  const undoDiscard = choice.discard ? profiles.discard() : undefined;
  try {
    // Chrome keeps running during this save, so that a failure leaves the orb as it was. Leaving the profile then
    // uploads only what Chrome has written since.
    if (!choice.discard && profiles.currentId) {
      await flushAndSave(deps, lifeCycle.browser).catch((error: Error) => {
        throw new Failure(
          `${withoutNextStep(error.message)}, so the profile in use cannot be saved and nothing was changed; try again later, or give up its unsaved changes with --discard.`,
        );
      });
    }
    await tellServer(deps, choice).catch((error) => {
      const isOffline = error instanceof ServiceError && error.code === 'unavailable';
      if (isOffline && choice.discard && choice.profile === null) uplink.leaveOffline();
      else throw error;
    });
    await lifeCycle.converge();
    if (lifeCycle.losses > lossesBefore)
      throw new Failure(
        'The switch was made, but the last changes to the earlier profile are lost; check the sign-ins that they touched.',
      );
  } finally {
    undoDiscard?.();
  }
}
