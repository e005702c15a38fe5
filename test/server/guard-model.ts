import * as fc from 'fast-check';
import { expect } from 'vitest';
import { authenticate } from '../../server/accounts/callers.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';

// Random calls to the real services, beside an orb that lags, goes offline and reports late. The truth about its disk
// is kept here, apart from what the server believes.

const profile = fc.constantFrom('Private', 'Private', 'Shared', 'Toggled', null);
const call = fc.oneof(
  { weight: 4, arbitrary: fc.record({ patch: fc.record({ profile }) }) },
  { weight: 4, arbitrary: fc.constant({ patch: { multiplayer: true } }) },
  fc.record({
    patch: fc.record(
      { profile, multiplayer: fc.boolean(), archived: fc.boolean(), readOnly: fc.boolean() },
      { requiredKeys: [] },
    ),
  }),
  fc.record({ choose: profile }),
  fc.record({ allow: fc.boolean() }),
  fc.record({ profilesEnabled: fc.boolean() }),
  {
    weight: 6,
    arbitrary: fc.record({
      orb: fc.constantFrom('sync', 'sync', 'hear', 'follow', 'deliver', 'deliver', 'deliver', 'offline', 'online'),
    }),
  },
);

/** Each step is up to three calls at once, or a reset. */
export const guardSteps = fc.record({
  first: profile,
  steps: fc.array(
    fc.oneof({ weight: 8, arbitrary: fc.array(call, { minLength: 1, maxLength: 3 }) }, fc.constant('reset')),
    { minLength: 8, maxLength: 20 },
  ),
});

/** Calls that are made at once go to the `nodes` in turn. */
export async function runGuardSteps(nodes, userId, { first, steps }, seen) {
  const [{ store, profiles, threads, orbs }] = nodes;
  const ids = {};
  for (const name of ['Private', 'Shared', 'Toggled']) {
    ids[name] = (await profiles.create(userId, { name, allowAgent: true, allowMultiplayer: name !== 'Private' })).id;
  }
  const { id, orbToken } = await threads.create({ kind: 'user', userId }, { profile: first });
  const freshOrb = async (token) => ({
    caller: await authenticate(store.tables, token, 'header'),
    disk: null,
    heard: null,
    outbox: [],
    isOnline: true,
  });
  let orb = await freshOrb(orbToken);
  let hadGuests = false;

  const doings = {
    async hear() {
      orb.heard = (await orbs.currentAccess(orb.caller)).assignment;
    },
    /** Wipes, fetches and writes its report, on what it heard last, however long ago. */
    async follow() {
      if (!orb.heard) return;
      const { generation, profile } = orb.heard;
      if (orb.disk !== profile?.id) orb.disk = null;
      orb.outbox.push({ generation, holds: orb.disk, ready: false });
      if (profile && (await orbs.recordMayHold(orb.caller, profile.id)).assignment.profile?.id === profile.id)
        orb.disk = profile.id;
    },
    async deliver() {
      if (orb.outbox.length > 0) await orbs.reportState(orb.caller, orb.outbox.shift());
    },
    async sync() {
      for (const doing of ['hear', 'follow', 'deliver']) await doings[doing]();
    },
  };
  // Its first report, of an empty disk, is still on its way.
  let orbTurn = doings.hear().then(doings.follow);
  await orbTurn;

  async function perform(call, { profiles, threads, orbs, users }) {
    if (call.patch) await threads.update(userId, id, call.patch);
    else if ('choose' in call) await orbs.choose(orb.caller, { profile: call.choose });
    else if ('allow' in call) await profiles.update(userId, 'Toggled', { allowMultiplayer: call.allow });
    else if ('profilesEnabled' in call) await users.updateSettings(userId, call);
    else if (call.orb in doings) {
      orbTurn = orbTurn.then(() => orb.isOnline && doings[call.orb]());
      await orbTurn;
    } else orb.isOnline = call.orb === 'online';
    if (call.patch?.multiplayer) hadGuests = true;
  }

  for (const step of steps) {
    if (step === 'reset') {
      orb = await freshOrb((await threads.reset(userId, id)).orbToken);
      hadGuests = (await threads.get(userId, id)).multiplayer;
      continue;
    }
    const refusal = (error) => (error instanceof ServiceError ? seen.add(error.code) : Promise.reject(error));
    await Promise.all(step.map((call, index) => perform(call, nodes[index % nodes.length]).catch(refusal)));
    if (!hadGuests) continue;
    seen.add('shared');
    expect(orb.disk).not.toBe(ids.Private);
    const { assignedId, mayHold } = await store.tables.threads.find(userId, id);
    for (const given of [assignedId, ...mayHold.filter(({ handIn }) => handIn).map(({ profileId }) => profileId)]) {
      if (given) expect((await profiles.find(userId, given)).allowMultiplayer).toBe(true);
    }
  }
}
