import { randomUUID } from 'node:crypto';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { useFleet } from './fleet.ts';
import { CHROME_ARGS } from './site.ts';

export const withArguments = (...more) => ({ AMP_PROFILE_CHROME_ARGS: JSON.stringify([...CHROME_ARGS, ...more]) });

/** A fleet in which each test has a profile of its own, and orbs that end with it. */
export function useSavingFleet() {
  const fleet = useFleet([]);
  let profiles = 0;
  return async () => {
    const profile = await fleet.client.createProfile({ name: `Saves-${++profiles}`, allowAgent: true });
    const newOrb = (env = {}, thread = {}) => fleet.newOrb({ profile: profile.id, ...thread }, env);
    const startOrb = async (...args) => (await newOrb(...args)).start();
    return { ...fleet, profile, newOrb, startOrb, url: fleet.site.secureUrl };
  };
}

/** A clean stop, which saves, and a new start, which restores. */
export async function restart(orb) {
  await orb.run('stop');
  await orb.start();
}

export const problemsOf = async (orb) =>
  (await orb.status()).saves.problems.map(({ reason, site }) => `${reason} ${site}`);

/** Reads and adds to a profile's units beside its orbs. */
export function unitsOf({ server, profile }, orb) {
  const api = new SaveApi({ server: { url: server.url, token: orb.thread.orbToken }, profileId: profile.id });
  const all = async () => (await api.units()).units;
  const changeOf = (content) => ({ key: `data ${content.site}`, content, version: randomUUID(), bases: [''] });
  return {
    all,
    find: async (site) => (await all()).find(({ key }) => key === `data ${site}`),
    commit: (...contents) => api.commit({ changes: contents.map(changeOf), lost: [] }),
  };
}

/** A site's saved data as that of another site. */
export const renamed = (content, site) => JSON.parse(JSON.stringify(content).replaceAll(content.site, site));
