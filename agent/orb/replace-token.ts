import { ServiceError } from '../../shared/protocol/errors.ts';
import { type Identity, newIdentity } from '../config/identity.ts';
import type { Service } from '../control/requests.ts';
import { Failure, withoutNextStep } from '../util/failure.ts';
import { flushAndSave } from './flush.ts';
import type { Orb } from './orb.ts';

/** Uploads the changes of the old thread's profile, and checks a new token. If this throws, the orb runs on as it was. */
export async function prepareNewToken(orb: Orb, { url, token }: Service, discard = false): Promise<Identity> {
  const { uplink, profiles, lifeCycle, settings } = orb;
  // Upload first, since enrolling with an ID token revokes the previous orb token.
  if (profiles.current && !discard) {
    await flushAndSave(orb, lifeCycle.browser).catch((error: Error) => {
      if (uplink.identity.revoked) return;
      throw new Failure(
        `${withoutNextStep(error.message)}, so the profile in use cannot be saved and the new token was not taken; try again later, or give up its unsaved changes with "amp-profile none --discard".`,
      );
    });
  }
  const env = { AMP_PROFILE_URL: url ?? uplink.server.url, AMP_PROFILE_TOKEN: token };
  const identity = await newIdentity(settings.home, env).catch((error) => {
    if (!(error instanceof ServiceError)) throw error;
    throw new Failure(
      `${withoutNextStep(error.message)}, so the agent keeps its earlier token; correct AMP_PROFILE_TOKEN, or unset it.`,
      error.code,
    );
  });
  // What a revoked token gave the orb must be gone before another thread takes it over (X4).
  if (uplink.identity.revoked && profiles.current) await lifeCycle.converge();
  return identity;
}
