import { describe, expect, test } from 'vitest';
import { cookie, session } from './fake-chrome.ts';
import { RefreshCookieSite, TokenSite } from './model-sites.ts';
import { OrbTab } from './tab.ts';
import { World } from './world.ts';

async function orbsOf(...terms) {
  const world = new World();
  const orbs = terms.map((options, index) => world.addOrb(`orb-${index}`, options));
  await world.settle();
  /** Lets the world move until the work is done, and returns how long that took in it. */
  const finish = async (work) => {
    const began = world.now;
    let ms;
    work.then(() => {
      ms = world.now - began;
    });
    while (ms === undefined) if (!(await world.move())) world.pass(100);
    return ms;
  };
  const run = (work) => finish(work).then(() => world.settle());
  return { world, orbs, tabs: orbs.map((orb) => new OrbTab(world, orb)), finish, run };
}

/** Signed in, and with one renewal made, so that the profile knows the token to be single-use. */
async function signedIn(site, ...terms) {
  const fleet = await orbsOf({}, ...terms);
  await fleet.run(site.login(fleet.tabs[0], 'ada'));
  await fleet.run(site.use(fleet.tabs[0]));
  return { ...fleet, site };
}

const cut = (orb) => orb.drop() ?? Object.assign(orb, { isCut: true });
const tokenSite = (style = 'stores') => new TokenSite('app.test', style);

describe('renewals that go wrong', () => {
  test('M17: a holder that dies before it has sent anything costs the next orb one lease, and no more', async () => {
    const { world, orbs, tabs, site, finish } = await signedIn(tokenSite(), {});
    void site.use(tabs[0]);
    while (world.pageSteps.length === 0) await world.move();
    orbs[0].killAgent();
    world.pageSteps.length = 0;
    expect(await finish(site.use(tabs[1]))).toBeLessThan(10_000);
    expect(site.who(tabs[1])).toBe('ada');
    expect(orbs[1].replica.notices).toEqual([expect.stringContaining('uncoordinated')]);
  });

  test('M17: while the holder still waits for the site, another request fails rather than use the token again', async () => {
    const { world, orbs, tabs, site, finish, run } = await signedIn(tokenSite(), {});
    const slow = site.use(tabs[0]);
    while (site.spent.size < 2) await world.move();
    const answer = world.pageSteps.splice(0);
    expect(await finish(site.use(tabs[1]))).toBeLessThan(10_000);
    expect(orbs[1].replica.notices).toEqual([expect.stringContaining('had no answer yet')]);
    world.pageSteps.push(...answer);
    await run(slow);
    expect([site.revocations, site.who(tabs[1])]).toEqual([0, 'ada']);
  });

  test('M17: with the server away a request goes out, at once from the second on, and its token is handed in later', async () => {
    const { world, orbs, tabs, site, finish } = await signedIn(tokenSite(), {});
    cut(orbs[0]);
    expect(await finish(site.use(tabs[0]))).toBeLessThan(10_000);
    expect(await finish(site.use(tabs[0]))).toBeLessThan(4000);
    expect(orbs[0].replica.notices).toEqual([expect.stringContaining('uncoordinated')]);
    orbs[0].isCut = false;
    await world.settle();
    expect(site.who(tabs[1])).toBe('ada');
  });

  test('M17 M7: the answer to a renewal does not bring back a token that was signed out meanwhile', async () => {
    const { world, orbs, tabs, site, run } = await signedIn(tokenSite(), {});
    const slow = site.use(tabs[0]);
    while (site.spent.size < 2) await world.move();
    const answer = world.pageSteps.splice(0);
    tabs[1].script([site.name]);
    while (orbs[0].chrome.get(site.name) || orbs[0].chrome.events.length > 0) await world.move();
    world.pageSteps.push(...answer);
    await run(slow);
    expect([world.server.values, orbs[0].chrome.values]).toEqual([{}, {}]);
  });

  test('M17: a lease that was granted just before a pause is not used after it', async () => {
    const { world, orbs, tabs, site, run, finish } = await signedIn(tokenSite(), {});
    const sleeper = site.use(tabs[0]);
    while (orbs[0].line.down[0]?.type !== 'leased') await world.move();
    const grant = orbs[0].line.down[0];
    orbs[0].isPaused = true;
    await finish(site.use(tabs[1]));
    world.pass(20_000);
    // The grant was in the socket, and the news behind it was not.
    orbs[0].line.down = [grant];
    orbs[0].deliverDown();
    orbs[0].drop();
    orbs[0].isPaused = false;
    await run(sleeper);
    expect([site.revocations, site.who(tabs[1])]).toEqual([0, 'ada']);
  });

  test("M17: a renewed token beats another orb's write to the same entry, which still has the old one", async () => {
    const { world, orbs, tabs, site, run } = await signedIn(tokenSite(), {});
    const slow = site.use(tabs[0]);
    while (site.spent.size < 2) await world.move();
    const answer = world.pageSteps.splice(0);
    cut(orbs[0]);
    site.store(tabs[1], { ...site.stored(tabs[1]), lastSeen: 'now' });
    while (!world.server.values[site.name].includes('lastSeen')) await world.move();
    world.pageSteps.push(...answer);
    while (orbs[0].replica.server.pending === 0) await world.move();
    orbs[0].isCut = false;
    await run(slow);
    expect(site.who(tabs[1])).toBe('ada');
  });

  test('M17: a page that remembers a token is not given that of another account', async () => {
    const { tabs, site, run } = await signedIn(tokenSite('remembers'), {});
    await run(site.use(tabs[1]));
    const memory = new Map(site.memory);
    await run(site.login(tabs[1], 'bob'));
    site.memory = memory;
    await run(site.use(tabs[0]));
    expect(site.memory.get(tabs[0].name)).toBe(memory.get(tabs[0].name));
    expect(site.who(tabs[1])).toBe('bob');
  });
});

describe.each([
  ['storage', tokenSite],
  ['a cookie', () => new RefreshCookieSite('app.test')],
])('a single-use token in %s', (_where, makeSite) => {
  test('P8: a read-only orb does not use it up, and says why', async () => {
    const { orbs, tabs, site, run } = await signedIn(makeSite(), { readOnly: true });
    await run(site.use(tabs[1]));
    expect(site.who(tabs[0])).toBe('ada');
    expect(orbs[1].replica.notices).toEqual([expect.stringContaining('--renew')]);
  });

  test('P8: an orb with renew hands back its successor, and nothing else', async () => {
    const { world, tabs, site, run } = await signedIn(makeSite(), { renew: true });
    const before = world.server.values;
    tabs[1].script([cookie('theme', 'dark'), session('other_sid', '1')]);
    await run(site.use(tabs[1]));
    expect(Object.keys(world.server.values)).toEqual([site.name]);
    expect(world.server.values).not.toEqual(before);
    expect(site.who(tabs[0])).toBe('ada');
  });
});

test.each([-600_000, 600_000])(
  'L10: a cookie lives as long in every orb when one clock is off by %i ms',
  async (clockAheadMs) => {
    const { world, orbs } = await orbsOf({ clockAheadMs }, {});
    const secondsLeft = (orb) => Math.round(orb.chrome.get('sid').expires - (world.now + orb.clockAheadMs) / 1000);
    for (const [writer, reader] of [orbs, orbs.toReversed()]) {
      const expires = (world.now + writer.clockAheadMs) / 1000 + 300;
      writer.chrome.act([session('sid', writer.name, { expires })], { by: 'page' });
      await world.settle();
      expect([reader.chrome.values.sid, secondsLeft(reader)]).toEqual([writer.name, 300]);
    }
  },
);

test('M16: a cleared orb stays out of the sign-in, also after a restart, until it rejoins', async () => {
  const { world, orbs } = await orbsOf({}, {});
  const [a, b] = orbs;
  const act = (orb, edits, by = 'page') => orb.chrome.act(edits, { by }) ?? world.settle();
  await act(b, [session('sid', '1')]);
  await act(a, ['sid'], 'clear');
  await act(b, [session('sid', '2')]);
  a.killAgent();
  a.startAgent();
  await world.settle();
  expect(a.chrome.values).toEqual({});
  await act(a, [session('sid', 'visitor')]);
  expect([world.server.values, a.replica.clearedSites]).toEqual([{ sid: '2' }, ['app.test']]);
  a.replica.rejoin();
  a.step();
  await world.settle();
  expect(a.chrome.values).toEqual({ sid: '2' });
});

test("L9: a visitor's cookie that a request got while the session was evicted does not replace it", async () => {
  const { world, orbs } = await orbsOf({}, {});
  const [a] = orbs;
  a.chrome.act([session('sid', 'ada')], { by: 'page' });
  await world.settle();
  a.chrome.lapse('sid');
  a.chrome.act([session('sid', 'visitor')], { by: 'response', exchange: a.chrome.request(world.now) });
  await world.settle();
  expect([world.server.values, a.chrome.values]).toEqual([{ sid: 'ada' }, { sid: 'ada' }]);
});

describe.each(['first', 'second'])('when a logout arrives %s', (chromeWrite) => {
  test.each([
    ['spares a login on a sibling host', 'wiki.app.test', { git_sid: 'ada' }],
    ['of a shared cookie ends it', '.app.test', {}],
  ])('M13: it %s', async (_title, domain, ends) => {
    const { world, orbs } = await orbsOf({}, {});
    const [a, b] = orbs;
    const respond = (orb, host, edits, evidence) =>
      orb.chrome.act(edits, {
        by: 'response',
        exchange: orb.chrome.request(world.now, { hosts: [host], ...evidence }),
      }) ?? world.settle();
    await respond(a, 'wiki.app.test', [session('sid', '1', { domain })], { login: 'confirmed' });
    for (const orb of orbs) cut(orb);
    await respond(a, 'wiki.app.test', ['sid'], { logout: true });
    await respond(b, 'git.app.test', [session('git_sid', 'ada', { domain: 'git.app.test' })], { login: 'confirmed' });
    for (const orb of chromeWrite === 'first' ? [a, b] : [b, a])
      await (Object.assign(orb, { isCut: false }) && world.settle());
    expect([world.server.values, a.chrome.values, b.chrome.values]).toEqual([ends, ends, ends]);
  });
});
