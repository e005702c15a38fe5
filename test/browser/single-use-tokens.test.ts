import { describe, expect, onTestFinished, test } from 'vitest';
import { startStrictSite } from '../sites/strict.ts';
import { useFleet } from '../support/fleet.ts';
import { runCommand } from '../support/orb.ts';
import { goOffline, logOf, openTab, openTabs, problemsOf, settle, timed } from '../support/sign-ins.ts';

/** The 10 seconds of M17, with room for the answer on a busy machine. */
const LONGEST_WAIT_MS = 12_000;

const fleet = useFleet();
let sites = 0;

const expectCurrent = async (site, pages) => {
  for (const page of pages) await expect.poll(() => site.stored(page)).toBe(site.state.current);
};

/** A site on which the first orb has logged in, and a tab of it in each orb. */
async function signedIn(options = {}, orbs = [fleet.a, fleet.b]) {
  const site = await startStrictSite({ host: `strict-${++sites}.test`, ...options });
  const pages = await openTabs(orbs, site.url());
  await site.login(pages[0]);
  await expectCurrent(site, pages);
  await settle(...orbs);
  return { site, pages };
}

/** One renewal, from which the profile learns that the token works only once. */
async function renewOnce(site, pages) {
  expect(await site.renew(pages[0])).toBe('renewed');
  await expectCurrent(site, pages);
  await settle(fleet.a, fleet.b);
}

async function expectToRenewTogether(site, pages, renew = site.renew) {
  for (let round = 1; round <= 3; round++) {
    expect(await Promise.all(pages.map(renew)), `round ${round}`).toEqual(pages.map(() => 'renewed'));
  }
  await expectCurrent(site, pages);
  expect(site.state.revocations).toBe(0);
  expect(await logOf(fleet, site.host)).not.toContain('uncoordinated-renewal');
}

function stop(...pids) {
  const wake = () => {
    for (const pid of pids) process.kill(pid, 'SIGCONT');
  };
  for (const pid of pids) process.kill(pid, 'SIGSTOP');
  onTestFinished(wake);
  return wake;
}

describe('two orbs renew at once', () => {
  test.each([
    ['in a JSON body', { carrier: 'json' }],
    ['in a form', { carrier: 'form', address: '/oauth/token' }],
    ['in a header', { carrier: 'header' }],
    ['in an HttpOnly cookie', { carrier: 'cookie', store: 'none' }],
    ['in an HttpOnly cookie, beside a stored access token', { carrier: 'cookie' }],
    ['from IndexedDB', { store: 'indexeddb' }],
    ['from the memory of each page', { store: 'memory' }],
  ])('M17: a token %s is used once', async (_name, options) => {
    const { site, pages } = await signedIn(options);
    await expectToRenewTogether(site, pages);
  });

  test.each([
    ['a body', { carrier: 'bare' }],
    ['a header', { carrier: 'header' }],
    ['a cookie', { carrier: 'cookie', store: 'none' }],
  ])('M17: an unusual address that takes the token in %s is learned from one renewal', async (_name, options) => {
    const { site, pages } = await signedIn({ address: '/api/v2/keepalive', ...options });
    await renewOnce(site, pages);
    await expectToRenewTogether(site, pages);
  });

  test.each([
    ['local storage', {}],
    ['a cookie', { carrier: 'cookie', store: 'none' }],
  ])('M17: new tabs that renew from %s while they load take turns', async (_name, options) => {
    const { site, pages } = await signedIn(options);
    const renewInNewTab = (_page, index) => [fleet.a, fleet.b][index].visit(site.url('/?renew'), () => atLoad);
    await expectToRenewTogether(site, pages, renewInNewTab);
  });

  test.each([
    ['service', 'renewInServiceWorker'],
    ['dedicated', 'renewInDedicatedWorker'],
  ])('M17: %s workers take turns', async (_name, renew) => {
    const { site, pages } = await signedIn({ store: 'indexeddb' });
    await expectToRenewTogether(site, pages, site[renew]);
  });
});

test('M17: a page that kept a token in memory through three renewals elsewhere sends the newest', async () => {
  const { site, pages } = await signedIn({ store: 'memory' });
  for (let round = 0; round < 3; round++) expect(await site.renew(pages[1])).toBe('renewed');
  await expectCurrent(site, pages);
  expect([await site.renew(pages[0]), await site.renew(pages[1])]).toEqual(['renewed', 'renewed']);
});

test('M17: an orb that wakes with dead sockets after two renewals elsewhere sends the newest token', async () => {
  const { a } = fleet;
  const { site, pages } = await signedIn();
  a.line.deaden();
  const wake = stop(a.agent.pid, a.chromePid);
  for (let round = 0; round < 2; round++) expect(await site.renew(pages[1])).toBe('renewed');
  const renewing = site.renew(pages[0]);
  wake();
  expect([await renewing, await site.renew(pages[1])]).toEqual(['renewed', 'renewed']);
});

describe('a read-only thread', () => {
  /** A job that renews in a new tab, changes other things, and prints how the renewal went. */
  function runJob(site, flag) {
    const job = `
      const browser = await require('playwright-core').chromium.connectOverCDP(process.env.CDP_URL);
      const page = await browser.contexts()[0].newPage();
      await page.goto(${JSON.stringify(site.url('/?renew'))});
      console.log(await page.evaluate(() => atLoad.finally(() => {
        Object.assign(localStorage, { theme: 'dark', other_token: 'job' });
        document.cookie = 'sid=job';
      })));
      require('child_process').execFileSync(process.execPath, ['dist/amp-profile.js', 'status'], { stdio: 'inherit' });
      await browser.close();`;
    const { HOME, AMP_PROFILE_CHROME, AMP_PROFILE_CHROME_ARGS } = fleet.a.env;
    return runCommand(['run', '--profile', 'Work', flag, '--', 'node', '-e', `(async () => {${job}})()`], {
      HOME,
      AMP_PROFILE_CHROME,
      AMP_PROFILE_CHROME_ARGS,
      AMP_PROFILE_HOME: `${fleet.a.folder}/job`,
      AMP_PROFILE_URL: fleet.server.url,
      AMP_PROFILE_TOKEN: fleet.token,
    });
  }

  test('P8: does not use up the token, and status and run say why', async () => {
    const { site, pages } = await signedIn();
    await renewOnce(site, pages);
    const { stdout, stderr } = await runJob(site, '--read-only');
    const reason = new RegExp(`${site.host}.*read-only.*--renew`);
    expect(stdout).toMatch(/^failed$/m);
    for (const said of [stdout, stderr]) expect(said).toMatch(reason);
    expect(site.state.presented).toHaveLength(1);
    expect(await site.renew(pages[1])).toBe('renewed');
  });

  test.each([
    ['local storage', {}, ['auth']],
    ['a cookie', { carrier: 'cookie', store: 'none' }, ['refresh']],
  ])('P8: with --renew hands back a renewal in %s, and nothing else', async (_name, options, names) => {
    const { site, pages } = await signedIn(options);
    expect(await runJob(site, '--renew')).toMatchObject({ status: 0, stdout: expect.stringMatching(/^renewed$/m) });
    await expectCurrent(site, pages);
    expect(Object.keys(await fleet.values(site.host))).toEqual(names);
    expect(await site.renew(pages[1])).toBe('renewed');
  });
});

describe('faults', () => {
  const expectUncoordinated = async (orb, { host }) => {
    await expect.poll(() => problemsOf(orb, host)).toMatch(/uncoordinated/);
    await expect.poll(() => logOf(fleet, host)).toContain('uncoordinated-renewal');
  };

  test('M17: when the holder of a lease is killed, the next orb goes on in time and says so', async () => {
    const holder = await fleet.startOrb();
    const { site, pages } = await signedIn({}, [fleet.a, holder]);
    const stall = site.stallNext('before');
    site.renew(pages[1]).catch(() => {});
    await stall.arrived;
    await holder.close();
    const { result, ms } = await timed(() => site.renew(pages[0]));
    expect([result, site.state.revocations]).toEqual(['renewed', 0]);
    expect(ms).toBeLessThan(LONGEST_WAIT_MS);
    await expectUncoordinated(fleet.a, site);
  });

  test('M17: a site that does not answer one orb keeps no other waiting, and is not sent the token twice', async () => {
    const { site, pages } = await signedIn();
    const stall = site.stallNext('after');
    const first = site.renew(pages[0]);
    await stall.arrived;
    expect((await timed(() => site.renew(pages[1]))).ms).toBeLessThan(LONGEST_WAIT_MS);
    expect(await problemsOf(fleet.b, site.host)).toMatch(/renewal/);
    stall.release();
    expect([await first, await site.renew(pages[1])]).toEqual(['renewed', 'renewed']);
  });

  test('M17 M7: with the server away a renewal goes out as it is, and does not undo a sign-out', async () => {
    const { a, b } = fleet;
    const [kept, left] = [await signedIn(), await signedIn()];
    await goOffline(a);
    // With no logout request, the site goes on renewing the token.
    await left.pages[1].evaluate(() => write(null));
    const { result, ms } = await timed(() => Promise.all([kept, left].map(({ site, pages }) => site.renew(pages[0]))));
    expect(result).toEqual(['renewed', 'renewed']);
    expect(ms).toBeLessThan(LONGEST_WAIT_MS);
    await settle(a, b);
    await expectUncoordinated(a, kept.site);
    await expectCurrent(kept.site, kept.pages);
    for (const page of left.pages) await expect.poll(() => left.site.stored(page)).toBeUndefined();
    expect(await fleet.values(left.site.host)).toEqual({});
  });

  test('M17 M7: a sign-out while a renewal is under way wins', async () => {
    const { site, pages } = await signedIn();
    await renewOnce(site, pages);
    const stall = site.stallNext('after');
    const renewing = site.renew(pages[0]);
    await stall.arrived;
    await site.logout(pages[1]);
    await expect.poll(() => site.stored(pages[0])).toBeUndefined();
    stall.release();
    await renewing;
    await settle(fleet.a, fleet.b);
    for (const page of pages) await expect.poll(() => site.stored(page)).toBeUndefined();
    expect(await fleet.values(site.host)).toEqual({});
  });

  test('M17: a token whose successor cannot be found is not sent twice, and the next try works', async () => {
    const { site, pages } = await signedIn({ store: 'scrambled' });
    const { result, ms } = await timed(() => Promise.all(pages.map(site.renew)));
    expect(result.toSorted()).toEqual(['failed', 'renewed']);
    expect(ms).toBeLessThan(LONGEST_WAIT_MS);
    const loser = result.indexOf('failed');
    expect(await problemsOf([fleet.a, fleet.b][loser], site.host)).toMatch(/no successor/);
    await expectCurrent(site, pages);
    expect(await site.renew(pages[loser])).toBe('renewed');
  });

  test('M17: a hung agent keeps no page waiting, and afterwards hands on the new token and says so', async () => {
    const { a } = fleet;
    const { site, pages } = await signedIn();
    const wake = stop(a.agent.pid);
    const { result, ms } = await timed(async () => {
      await openTab(a, site.url());
      return site.renew(pages[0]);
    });
    wake();
    expect(result).toBe('renewed');
    expect(ms).toBeLessThan(LONGEST_WAIT_MS);
    await expectCurrent(site, pages);
    await expectUncoordinated(a, site);
    expect(await site.renew(pages[1])).toBe('renewed');
  });
});
