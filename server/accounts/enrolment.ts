import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Store } from '../store/store.ts';
import { requireValidToken } from './callers.ts';
import type { Oidc } from './oidc.ts';
import { insertThread, replaceOrbToken } from './threads.ts';

/** Trades an orb's ID token for the orb token of its thread, so that the orb needs no stored secret. */
export class Enrolment {
  constructor(
    private readonly store: Store,
    private readonly oidc: Oidc,
  ) {}

  /** A guest can make ID tokens too, so each of the host's threads stays one thread here, with its past (G5). */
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
      // In format 1 any enrol token could claim the ID. The host's orb must not join such a thread.
      const isClaimed = thread?.enrolTokenId && thread.enrolTokenId !== token.id;
      if (isClaimed) await threads.save({ ...thread, externalId: null, formerExternalId: externalId });
      if (!thread || isClaimed) return { orbToken: (await insertThread(tables, { externalId }, token)).orbToken };
      // One that was copied before a reset, or has been used already, is older than the thread's token.
      if (issuedAt < Math.floor(requireValidToken(await tokens.byId(thread.orbTokenId)).createdAt / 1000)) {
        throw new ServiceError('unauthorized', "The ID token is older than its thread's orb token; make a new one.");
      }
      return { orbToken: await replaceOrbToken(tables, { ...thread, enrolTokenId: token.id }) };
    });
  }
}
