import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Store } from '../store/store.ts';
import { requireValidToken } from './callers.ts';
import type { Oidc } from './oidc.ts';
import { insertThread, replaceOrbToken } from './threads.ts';

/** Exchanges an OIDC ID token for an orb token, so that an orb needs no stored secret. */
export class Enrolment {
  constructor(
    private readonly store: Store,
    private readonly oidc: Oidc,
  ) {}

  /**
   * A guest in a shared orb can get ID tokens too. So a host's thread ID always maps to the same thread, which
   * remembers that it was shared (G5).
   */
  async enrol(idToken: string): Promise<{ orbToken: string }> {
    const { user, externalId, issuedAt } = await this.oidc.verify(idToken);
    const userId = (await this.store.tables.users.find(user))?.id;
    if (!userId)
      throw new ServiceError(
        'unauthorized',
        'The ID token belongs to a user who does not exist; check AMP_PROFILE_OIDC_USERS.',
      );

    // One transaction finds or makes the thread, so two orbs that enrol at once cannot each make one (X8).
    return this.store.withUserLock(userId, async (tables) => {
      const { tokens, threads } = tables;
      const token = requireValidToken(await tokens.enrolTokenFor(userId, externalId));
      const [thread] = await threads.where({ ownerId: userId, externalId });
      // In format 1 any enrol token could claim a host's thread ID. The host's orb must not join such a thread.
      const isClaimed = thread?.enrolTokenId && thread.enrolTokenId !== token.id;
      if (isClaimed) await threads.save({ ...thread, externalId: null, formerExternalId: externalId });
      if (!thread || isClaimed) return { orbToken: (await insertThread(tables, { externalId }, token)).orbToken };
      // Prevents replay: an ID token that was used before, or copied before a reset, is older than the orb token.
      if (issuedAt < Math.floor(requireValidToken(await tokens.byId(thread.orbTokenId)).createdAt / 1000)) {
        throw new ServiceError('unauthorized', "The ID token is older than its thread's orb token; make a new one.");
      }
      return { orbToken: await replaceOrbToken(tables, { ...thread, enrolTokenId: token.id }) };
    });
  }
}
