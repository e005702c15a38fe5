import { expect, test } from 'vitest';
import { RefreshCookieSite, RewritingSite, TokenSite } from './model-sites.ts';
import { OrbTab, Tab } from './tab.ts';
import { World } from './world.ts';

const { SEED, SEEDS = 1200 } = process.env;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Math.ceil(SEEDS / 20) }, (_, index) => index + 1);
const [TABS, ROUNDS] = [3, 8];
const STYLES = ['stores', 'discards', 'remembers'];

const sitesFor = (seed) => [
  new TokenSite('spa.app.test', STYLES[seed % STYLES.length]),
  new RefreshCookieSite('api.app.test'),
  new RewritingSite('rails.app.test'),
];

/** Rounds of what people do at the same time: for each site, what each tab does there; and what goes wrong meanwhile. */
function scriptFor(seed) {
  const dice = new World(seed);
  const tabs = Array.from({ length: TABS }, (_, index) => index);
  const isSignedIn = [];
  return Array.from({ length: ROUNDS }, (_, round) => ({
    deeds: sitesFor(seed).map((_, site) => {
      const [actor, wasSignedIn] = [dice.pick(tabs), isSignedIn[site]];
      const deed = wasSignedIn ? dice.pick(['use', 'use', 'use', 'logout']) : 'login';
      isSignedIn[site] = deed !== 'logout';
      return tabs.map((tab) => (tab === actor ? [deed] : Array(dice.pick([0, 1, 3])).fill('use')));
    }),
    user: `user-${round}`,
    mishap: dice.pick(['none', 'cut', 'pause', 'crash', 'evict']),
    victim: dice.pick(tabs),
  }));
}

/** Who is signed in after each round, site by site and tab by tab. */
async function play(world, seed, tabs, meanwhile = async () => {}) {
  const sites = sitesFor(seed);
  const outcomes = [];
  for (const round of scriptFor(seed)) {
    const act = async (site, tab, deeds) => {
      for (const deed of deeds) await site[deed](tab, round.user);
    };
    const done = Promise.all(
      sites.flatMap((site, at) => tabs.map((tab, index) => act(site, tab, round.deeds[at][index]))),
    );
    await world.server.idle();
    await meanwhile(round);
    await world.settle();
    await done;
    outcomes.push(sites.map((site) => ({ revocations: site.revocations, users: tabs.map((tab) => site.who(tab)) })));
  }
  return outcomes;
}

function inOneChrome(seed) {
  const world = new World(seed);
  return play(world, seed, Array(TABS).fill(new Tab(world, 'Chrome')));
}

async function inOrbs(seed) {
  const world = new World(seed);
  const orbs = Array.from({ length: TABS }, (_, index) => world.addOrb(`orb-${index}`));
  await world.settle();
  const moveFor = async (ms) => {
    for (const end = world.now + ms; world.now < end;) if (!(await world.move())) world.pass(100);
  };
  const tabs = orbs.map((orb) => new OrbTab(world, orb));
  return play(world, seed, tabs, async ({ mishap, victim }) => {
    const orb = orbs[victim];
    if (mishap === 'evict' && orb.chrome.get('refresh_token')) orb.chrome.lapse('refresh_token');
    // An orb that sleeps in the middle of a renewal has the only good token, as a frozen tab would.
    if (mishap !== 'pause') await moveFor(world.random() * 300);
    if (mishap === 'crash') world.server.crash();
    if (mishap !== 'cut' && mishap !== 'pause') return;
    const state = mishap === 'cut' ? 'isCut' : 'isPaused';
    orb.drop();
    orb[state] = true;
    await moveFor(mishap === 'cut' ? 2000 : 20_000);
    orb[state] = false;
  });
}

test('M13 M14 M17 L9: what works with several tabs in one Chrome works with several orbs', { timeout: 0 }, async () => {
  const users = new Set();
  for (const seed of seeds) {
    const expected = await inOneChrome(seed);
    for (const { revocations, users: ofTabs } of expected.flat()) users.add(revocations > 0 ? 'revoked' : ofTabs[0]);
    expect(await inOrbs(seed), `SEED=${seed}`).toEqual(expected);
  }
  // The comparison means nothing unless the script works in one Chrome, and signs both in and out there.
  expect([...users]).toEqual(expect.arrayContaining(['', 'user-0']));
  expect([users.has('revoked'), users.has(undefined)]).toEqual([false, false]);
});
