import type { Client } from '../../shared/client/index.ts';
import type { LocalOrbs } from './orbs.ts';
import { tokenErrorCode } from './owner.ts';

const PROFILE = 'Work';
const FIRST_ORBS = ['Orb A', 'Orb B'];

/** Creates the first profile and its two threads. An interrupted run may have created some of them already. */
export async function seed(client: Client, orbs: LocalOrbs): Promise<void> {
  const made = (await client.listProfiles()).find(({ name }) => name === PROFILE);
  const profile = made ?? (await client.createProfile({ name: PROFILE, allowAgent: true }));
  for (const title of FIRST_ORBS) {
    if ((await client.listThreads({ externalId: title })).length > 0) continue;
    const { id, orbToken } = await client.createThread({ title, externalId: title, profile: profile.id });
    await orbs.replace(id, orbToken);
  }
}

/** Starts the local orb of each thread that has one, oldest first. Returns a line of output for each. */
export async function startKnownOrbs(client: Client, orbs: LocalOrbs): Promise<string[]> {
  const threads = (await client.listThreads()).reverse();
  for (const id of new Set([...orbs.list.threadIds, ...threads.map(({ id }) => id)])) {
    const token = orbs.tokenOf(id);
    const isRevoked = token && (await tokenErrorCode(client.url, token)) === 'token_revoked';
    const isFirst = threads.some((thread) => thread.id === id && FIRST_ORBS.includes(thread.externalId ?? ''));
    // A deleted thread needs no orb, and one that was reset through the API has its orb elsewhere.
    if (isRevoked) await orbs.replace(id, null);
    if (isRevoked && threads.some((thread) => thread.id === id)) orbs.list.update(id, { isElsewhere: true });
    if (!isFirst || orbs.tokenOf(id)) continue;
    if (orbs.list.get(id).isElsewhere)
      console.log(`Thread ${id} has its orb elsewhere; reset it in the web app to get one here.`);
    else await orbs.replace(id, (await client.resetThread(id)).orbToken);
  }
  const starts = threads
    .filter(({ id }) => orbs.tokenOf(id))
    .map(async ({ id, externalId }) => {
      const { cdpUrl, home } = await orbs.start(id);
      return `${externalId ?? 'Orb  '}     ${cdpUrl}   AMP_PROFILE_HOME=${home}`;
    });
  // Let all starts finish before reporting a failure, since a half-started orb cannot be stopped.
  await Promise.allSettled(starts);
  return Promise.all(starts);
}
