import { describe, expect, test } from 'vitest';
import { TRAPS } from '../support/merge-traps.ts';
import { entry, SITE, session } from './fake-chrome.ts';
import { World } from './world.ts';

const edits = (values, make) =>
  Object.entries(values).map(([name, value]) => (value === null ? name : make(name, value)));

function drive(world, orb) {
  const act = (changes, cause) => {
    orb.chrome.act(changes, cause);
    return world.settle();
  };
  const respond = async (cookies, { path, status, redirect, next } = {}) => {
    const evidence = {
      logout: path === '/logout',
      login: path === '/login' ? 'likely' : 'no',
      refused: !!(status || redirect),
    };
    await act(edits(cookies, session), { by: 'response', exchange: orb.chrome.request(world.now, evidence) });
    if (next) await respond(next, { path });
  };
  return Object.assign(orb, {
    respond,
    store: (entries) => act(edits(entries, entry), { by: 'page' }),
    holds: async (values) => expect(orb.chrome.values).toEqual(values),
    cut: () => orb.drop() ?? Object.assign(orb, { isCut: true }),
  });
}

async function twoOrbs(given = { sid: '1' }, seed = 1) {
  const world = new World(seed);
  const [a, b] = ['A', 'B'].map((name) => drive(world, world.addOrb(name)));
  await a.respond(given);
  const arrive = (orb) => Object.assign(orb, { isCut: false }) && world.settle();
  const allHold = async (values) => {
    for (const orb of world.orbs) await arrive(orb);
    for (const holder of [world.server, ...world.orbs.map(({ chrome }) => chrome)])
      expect(holder.values).toEqual(values);
  };
  return { world, a, b, arrive, allHold };
}

/** Moves until the agent has decided on a write that Chrome has not yet carried out. */
async function untilOrdered(world, orb) {
  orb.isCut = false;
  while (orb.chrome.chromeWrites.length === 0) expect(await world.move()).toBe(true);
}

const byResponse = (world, orb, evidence) => ({ by: 'response', exchange: orb.chrome.request(world.now, evidence) });

test.each(TRAPS)('$title', async ({ given, race, ends }) => {
  for (let seed = 1; seed <= 20; seed++) {
    const orbs = await twoOrbs(given, seed);
    orbs.a.cut();
    orbs.b.cut();
    await race(orbs);
    await orbs.allHold(ends);
  }
});

describe("races with the agent's own writes", () => {
  test('M6: a deletion just before the agent writes over it is a sign-out', async () => {
    const { world, a, b, allHold } = await twoOrbs();
    a.cut();
    await b.respond({ sid: '2' });
    await untilOrdered(world, a);
    a.chrome.act(['sid'], byResponse(world, a));
    a.chrome.obey();
    await allHold({});
  });

  test('M6: a sign-out counts when only one cookie of a fresh sign-in has been written', async () => {
    const { world, a, b, allHold } = await twoOrbs();
    await b.respond({ sid: null }, { path: '/logout' });
    a.cut();
    await b.respond({ sid: '2', remember: 'r' }, { path: '/login' });
    await untilOrdered(world, a);
    a.chrome.obey();
    a.chrome.act(['sid', 'remember'], byResponse(world, a, { logout: true }));
    await allHold({});
  });

  test('M2: no mix is sent after the agent died in the middle of a write', async () => {
    const { world, a, b, allHold } = await twoOrbs({ sid: '1', remember: '1' });
    a.cut();
    await b.respond({ sid: 'b', remember: 'b' }, { path: '/login' });
    await untilOrdered(world, a);
    a.chrome.obey();
    a.chrome.obey();
    a.killAgent();
    a.chrome.act([session('remember', '1-rotated')], { by: 'page' });
    a.startAgent({ adopt: true });
    await allHold({ sid: 'b', remember: 'b' });
  });

  test('M7: a late response is undone and never sent', async () => {
    const { world, a, b, allHold } = await twoOrbs();
    const late = byResponse(world, a);
    await b.respond({ sid: null }, { path: '/logout' });
    world.onMessage = (_orb, { change }) => expect(change).toBeUndefined();
    a.chrome.act([session('sid', '2')], late);
    await allHold({});
  });

  test('M10: a refusal of the old token does not clear the new one that the agent wrote meanwhile', async () => {
    const { world, a, b, allHold } = await twoOrbs();
    const refused = byResponse(world, a, { refused: true });
    await b.respond({ sid: '2' });
    a.chrome.act(['sid'], refused);
    await allHold({ sid: '2' });
  });
});

describe('crashes, clones and backups', () => {
  test.each([
    ['L3: a credential missing from the same Chrome is a sign-out', true, {}],
    ['L5: a credential missing from a new Chrome is restored', false, { sid: '1' }],
  ])('%s', async (_title, adopt, ends) => {
    const { a, allHold } = await twoOrbs();
    a.killAgent();
    a.chrome.act(['sid'], { by: 'page' });
    a.startAgent({ adopt });
    await allHold(ends);
  });

  test('D3 M2: of two clones that sign in, the first wins whole', async () => {
    const { a, b, arrive, allHold } = await twoOrbs({});
    b.resume(a.snapshot());
    for (const orb of [a, b]) orb.cut();
    await a.respond({ sid: 'a' }, { path: '/login' });
    await b.respond({ sid: 'b', remember: 'b' }, { path: '/login' });
    await arrive(a);
    await allHold({ sid: 'a' });
  });

  test('D3 M7: a rewound orb cannot rotate a token that it had signed out', async () => {
    const { a, allHold } = await twoOrbs();
    const earlier = a.snapshot();
    await a.respond({ sid: null }, { path: '/logout' });
    a.cut();
    a.resume(earlier);
    await a.respond({ sid: '2' });
    await allHold({});
  });

  test('D3 M6: a rewound orb can still sign out', async () => {
    const { a, allHold } = await twoOrbs();
    const earlier = a.snapshot();
    await a.respond({ sid: '2' });
    a.cut();
    a.resume(earlier);
    await a.respond({ sid: null }, { path: '/logout' });
    await allHold({});
  });

  test.each([
    ['the sign-out', {}],
    ['the sign-out and the sign-in after it', { sid: '2' }],
  ])('M7: a server restored from a backup learns of %s again', async (_what, since) => {
    const { world, a, allHold } = await twoOrbs();
    const backup = world.server.backup();
    await a.respond({ sid: null }, { path: '/logout' });
    await a.respond(since, { path: '/login' });
    world.server.restore(backup);
    await allHold(since);
  });

  test.each(['expires', 'is evicted'])(
    'L5 L9 M8: a login works after the credential %s, and nothing is written in a loop',
    async (how) => {
      const { world, a, b, allHold } = await twoOrbs({});
      a.chrome.act([session('sid', '1', { expires: world.now / 1000 + 60 })], { by: 'page' });
      await world.settle();
      if (how === 'expires') world.pass(61_000);
      a.chrome.lapse('sid');
      await world.settle();
      expect([a.chrome.values, b.chrome.values]).toEqual([how === 'expires' ? {} : { sid: '1' }, { sid: '1' }]);
      await a.respond({ sid: '2' }, { path: '/login' });
      await allHold({ sid: '2' });
    },
  );
});

test('L8 D5: a credential that comes and goes without pause does not grow the queue', async () => {
  const { a, allHold } = await twoOrbs();
  a.cut();
  for (let round = 0; round < 200; round++) {
    await a.store({ auth_token: `t${round}`, count: `${round}` });
    await a.store({ auth_token: null });
  }
  expect(a.disk.get(SITE).header.queue.length).toBeLessThan(5);
  await allHold({ sid: '1', count: '199' });
});

test('P8: a read-only orb keeps its own writes until the profile replaces them, and then takes the sign-in whole', async () => {
  const { world, a } = await twoOrbs();
  const reader = drive(world, world.addOrb('R', { readOnly: true }));
  await world.settle();
  await reader.respond({ sid: 'mine', remember: 'mine' });
  await reader.store({ draft: 'mine' });
  await a.store({ theme: 'dark' });
  await reader.holds({ sid: 'mine', remember: 'mine', draft: 'mine', theme: 'dark' });
  await a.respond({ sid: '2' });
  await reader.holds({ sid: '2', draft: 'mine', theme: 'dark' });
  expect(world.server.values).toEqual({ sid: '2', theme: 'dark' });
});
