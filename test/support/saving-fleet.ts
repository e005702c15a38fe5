import { useFleet } from './fleet.ts';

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
