import { changeWriteAccess, isSameWriteAccess, type WriteAccess } from '../../shared/model/write-access.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { Failure, withoutNextStep } from '../util/failure.ts';
import { flushAndSave } from './flush.ts';
import type { Orb } from './orb.ts';

const ASSIGNMENT_MS = 15_000;

export interface Choice extends Partial<WriteAccess> {
  /** A name or an ID, or null for no profile. */
  profile: string | null;
  discard?: boolean;
}

function isInUse({ uplink: { assignment } }: Orb, { profile, ...wanted }: Choice): boolean {
  if (!assignment.profile || profile === null) return !assignment.profile && profile === null;
  const { id, name } = assignment.profile;
  return (
    (profile === id || profile.toLowerCase() === name.toLowerCase()) &&
    isSameWriteAccess(changeWriteAccess(assignment, wanted), assignment)
  );
}

async function tellServer(orb: Orb, { profile, readOnly, renew }: Choice): Promise<void> {
  const { uplink } = orb;
  const chosen = await uplink.client.chooseProfile({ profile, readOnly, renew });
  uplink.retry();
  const isKnown = () =>
    uplink.assignment.generation > chosen.generation ||
    (uplink.assignment.generation === chosen.generation && isSameWriteAccess(uplink.assignment, chosen));
  if (await orb.conditions.until(isKnown, ASSIGNMENT_MS)) return;
  throw new Failure(
    'The server took the choice, but its WebSocket is out of reach; check that /v1/sync gets through any proxy.',
  );
}

/** `use` and `none` (P3). They change nothing unless the profile in use is saved first or given up (D2). */
export async function choose(orb: Orb, choice: Choice): Promise<void> {
  // What an agent remembers from its last run may be out of date.
  await orb.conditions.until(() => orb.uplink.state.is !== 'connecting', ASSIGNMENT_MS);
  if (isInUse(orb, choice)) return orb.converge();

  const { losses } = orb;
  const keep = choice.discard ? orb.holdings.discard() : undefined;
  try {
    if (!choice.discard && orb.holding) {
      await flushAndSave(orb).catch((error: Error) => {
        throw new Failure(
          `${withoutNextStep(error.message)}, so the profile in use cannot be saved and nothing was changed; try again later, or give up its unsaved changes with --discard.`,
        );
      });
    }
    await tellServer(orb, choice).catch((error) => {
      const isAway = error instanceof ServiceError && error.code === 'unavailable';
      if (isAway && choice.discard && choice.profile === null) orb.uplink.leaveOffline();
      else throw error;
    });
    await orb.converge();
    if (orb.losses > losses)
      throw new Failure(
        'The switch was made, but the last changes to the earlier profile are lost; check the sign-ins that they touched.',
      );
  } finally {
    keep?.();
  }
}
