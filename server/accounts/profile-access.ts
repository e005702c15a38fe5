import { ServiceError } from '../../shared/protocol/errors.ts';
import type { TokenRow } from '../store/schema/schema.ts';
import type { Tables } from '../store/store.ts';
import type { ProfileRecord } from '../store/tables/profiles.ts';

/** Another user's profile gives the same error as one that does not exist (X1). */
export async function findProfile({ profiles }: Tables, ownerId: string, nameOrId: string): Promise<ProfileRecord> {
  const profile = await profiles.find(ownerId, nameOrId);
  if (profile) return profile;
  throw new ServiceError('not_found', `There is no profile "${nameOrId}"; see \`amp-profile list\` for the names.`);
}

/** Returns why an orb or enrol token may not select this profile, if so (P5, X6). The guard is checked separately. */
export function agentSelectionError(
  profile: ProfileRecord,
  enrolToken: TokenRow | undefined,
): ServiceError | undefined {
  if (enrolToken?.profileId && enrolToken.profileId !== profile.id) {
    return new ServiceError(
      'forbidden',
      'The enrol token is limited to another profile; use that one or another token.',
    );
  }
  if (profile.allowAgent) return undefined;
  return new ServiceError(
    'forbidden',
    `Only the owner can choose "${profile.name}"; ask them to choose it for this thread or to turn on Allow Agent to Select.`,
  );
}

/** Whether a guest may have copied this enrol token from a shared thread that the token created (G5). */
export async function isExposed({ threads }: Tables, enrolToken: TokenRow): Promise<boolean> {
  return enrolToken.exposed || threads.anySharedFrom(enrolToken.id);
}
