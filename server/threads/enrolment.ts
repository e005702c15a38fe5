import { ServiceError } from '../../shared/protocol/errors.ts';
import { valid } from '../auth/callers.ts';
import type { Oidc } from '../auth/oidc.ts';
import type { Store } from '../store/store.ts';
import { replaceOrbToken, type Threads } from './threads.ts';

/** Trades an orb's ID token for the orb token of its thread, so that the orb needs no stored secret. */
export class Enrolment {
  constructor(
    private readonly store: Store,
    private readonly threads: Threads,
    private readonly oidc: Oidc,
  ) {}

  /** A guest can make ID tokens too, so each of the host's threads stays one thread here, with its past (G5). */
  async enrol(idToken: string): Promise<{ orbToken: string }> {
    const { user, externalId, issuedAt } = await this.oidc.verify(idToken);
    const userId = (await this.store.records.users.find(user))?.id;
    if (!userId)
      throw new ServiceError(
        'unauthorized',
        'The ID token belongs to a user who does not exist; check AMP_PROFILE_OIDC_USERS.',
      );

    const { tokenId, orbToken } = await this.store.asOwner(userId, async (records) => {
      const { tokens, threads } = records;
      const { id: tokenId } = valid(await tokens.standingFor(userId, externalId));
      const thread = (await threads.where({ ownerId: userId, externalId })).at(-1);
      if (!thread) return { tokenId };
      // One that was copied before a reset, or has been used already, is older than the thread's token.
      if (issuedAt < Math.floor(valid(await tokens.byId(thread.orbTokenId)).createdAt / 1000)) {
        throw new ServiceError('unauthorized', "The ID token is older than its thread's orb token; make a new one.");
      }
      const enrolTokenId = thread.enrolTokenId ?? tokenId;
      return { tokenId, orbToken: await replaceOrbToken(records, { ...thread, enrolTokenId }) };
    });
    return orbToken ? { orbToken } : this.threads.create({ kind: 'enrol', tokenId, userId }, { externalId });
  }
}
