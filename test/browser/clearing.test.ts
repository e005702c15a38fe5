import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { expectCookies, logOf, openTab, openTabs, problemsOf, settle } from '../support/sign-ins.ts';
import { scratchFolder, shell } from '../support/tools.ts';

const fleet = useFleet();
let round = 0;
let hosts;

const SIGNED_IN = { sid: 'ada' };
const logIn = (orb, host, user = 'ada') =>
  orb.request(fleet.site.url(host, '/login', { set: `sid=${user}; HttpOnly; Max-Age=3600` }));
const clearAll = async () => (await fleet.a.context()).clearCookies();
const awaitClearing = () => expect.poll(() => problemsOf(fleet.a, 'cleared')).toMatch(/amp-profile use/);

async function expectOnlyASignedOut(cleared = hosts) {
  await awaitClearing();
  await settle(fleet.a, fleet.b);
  for (const host of cleared) {
    await expectCookies(fleet, [fleet.b], host, SIGNED_IN);
    expect(await fleet.a.cookieValues(host)).toEqual({});
  }
}

async function expectOnlyFirstSignedOut() {
  const [first, ...others] = hosts;
  await expectCookies(fleet, [fleet.a, fleet.b], first, {});
  await settle(fleet.a, fleet.b);
  for (const host of others) await expectCookies(fleet, [fleet.a, fleet.b], host, SIGNED_IN);
  expect((await fleet.a.status()).problems).toEqual([]);
}

beforeEach(async () => {
  hosts = ['mail', 'shop', 'bank'].map((name) => `${name}-${round}.test`);
  round++;
  await Promise.all(hosts.map((host) => logIn(fleet.b, host)));
  for (const host of hosts) await expectCookies(fleet, [fleet.a], host, SIGNED_IN);
  await settle(fleet.a, fleet.b);
  onTestFinished(() => fleet.a.run('use', 'Work'));
});

test("M16: Playwright's clearCookies signs one orb out, through restarts, until use", async () => {
  const { a, b } = fleet;
  await clearAll();
  await expectOnlyASignedOut();
  expect((await a.cli('status')).stdout).toContain(hosts[0]);

  await a.restartChrome();
  await expectOnlyASignedOut();
  await a.killAgent();
  await a.start();
  await expectOnlyASignedOut();
  await a.run('stop');
  await a.start();
  await expectOnlyASignedOut();

  await b.request(fleet.site.url(hosts[0], '/page', { set: 'sid=rotated; HttpOnly' }));
  await settle(b, a);
  expect(await a.cookieValues(hosts[0])).toEqual({});
  await a.run('use', 'Work');
  expect([await a.cookieValues(hosts[0]), await a.cookieValues(hosts[1])]).toEqual([{ sid: 'rotated' }, SIGNED_IN]);
  expect((await a.status()).problems).toEqual([]);
  expect(await logOf(fleet, hosts[1])).not.toContain('signed-out');
});

test('M16: agent-browser cookies clear signs one orb out', async () => {
  const env = { ...fleet.a.env, AGENT_BROWSER_CDP: fleet.a.cdpUrl, AGENT_BROWSER_SOCKET_DIR: scratchFolder() };
  const script =
    'PATH=node_modules/.bin:$PATH; agent-browser cookies clear; cleared=$?; agent-browser close; exit $cleared';
  expect(await shell(script, { env })).toMatchObject({ status: 0 });
  await expectOnlyASignedOut();
});

test('M16: clearing two sites of three signs one orb out of those two', async () => {
  await (await fleet.a.context()).clearCookies({ domain: new RegExp(`${hosts[0]}|${hosts[1]}`) });
  await expectOnlyASignedOut(hosts.slice(0, 2));
  expect(await fleet.a.cookieValues(hosts[2])).toEqual(SIGNED_IN);
});

test("M16: a tool's removal of one site's cookies among others spreads, also right after a clearing and use", async () => {
  await clearAll();
  await awaitClearing();
  await fleet.a.run('use', 'Work');
  await (await fleet.a.context()).clearCookies({ domain: hosts[0] });
  await expectOnlyFirstSignedOut();
});

test('M16: Clear-Site-Data spreads', async () => {
  await fleet.a.visit(fleet.site.secureUrl(hosts[0], '/bye', { header: 'Clear-Site-Data: "cookies", "storage"' }));
  await expectOnlyFirstSignedOut();
});

test('M16: after a clearing, being a visitor or being turned away costs the profile nothing', async () => {
  const { a } = fleet;
  await clearAll();
  await openTab(a, fleet.site.url(hosts[0], '/', { set: 'sid=visitor; HttpOnly' }));
  await openTab(a, fleet.site.url(hosts[1], '/', { set: 'sid=; Max-Age=0', status: 401 }));
  await expectOnlyASignedOut(hosts.slice(1));
  await expectCookies(fleet, [fleet.b], hosts[0], SIGNED_IN);
});

test('M16: after a clearing, what only looks like a login costs the profile nothing', async () => {
  const { a } = fleet;
  const set = 'sid=visitor; HttpOnly; Path=/';
  const form = (action) =>
    `<form method="post" action="${action}"><input type="password" name="password"><button></form>`;
  await clearAll();
  await awaitClearing();
  await openTab(a, fleet.site.url(hosts[0], '/sale', { code: 'SUMMER', set }));
  const again = `/home?${new URLSearchParams({ html: form('') })}`;
  for (const [host, query] of [
    [hosts[1], { to: again, set }],
    [hosts[2], { to: '/wrong' }],
  ]) {
    const page = await openTab(a, fleet.site.url(host, '/', { html: form(`/enter?${new URLSearchParams(query)}`) }));
    await page.fill('input', 'wrong horse');
    await Promise.all([page.waitForEvent('load'), page.click('button')]);
    await page.evaluate(() => localStorage.setItem('theme', 'dark'));
    await expect.poll(() => fleet.values(host)).toHaveProperty('theme');
  }
  await settle(a, fleet.b);
  for (const host of hosts) expect(await fleet.b.cookieValues(host), host).toEqual(SIGNED_IN);
});

test.each(['a', 'b'])('M16 M7: a logout in %s ends a token that outlasted the clearing', async (name) => {
  const [a, b] = await openTabs([fleet.a, fleet.b], fleet.site.url(hosts[0]));
  const tokenIn = (page) => page.evaluate(() => localStorage.getItem('token'));
  await b.evaluate(() => localStorage.setItem('token', 'at1f00d5eed0123456789'));
  await expect.poll(() => tokenIn(a)).not.toBeNull();
  await clearAll();
  await awaitClearing();
  await { a, b }[name].evaluate(() => fetch('/logout', { method: 'POST' }).then(() => localStorage.clear()));
  for (const page of [a, b]) await expect.poll(() => tokenIn(page)).toBeNull();
});

test('M16: a login right after a clearing reaches the profile, and other sites stay cleared', async () => {
  const { a, b } = fleet;
  const html = `<form method="post" action="/login?set=sid=bob;HttpOnly&to=/home"><input type="password"><button></form>`;
  await clearAll();
  const page = await openTab(a, fleet.site.url(hosts[0], '/login', { html }));
  await page.fill('input', 'correct horse');
  await page.click('button');
  await expectCookies(fleet, [a, b], hosts[0], { sid: 'bob' });
  await expectOnlyASignedOut(hosts.slice(1));
});

test('M16: a clearing while no agent runs signs one orb out', async () => {
  await fleet.a.killAgent();
  await clearAll();
  await fleet.a.start();
  await expectOnlyASignedOut();
});

test.each(['before', 'after'])('M16: a logout right %s a clearing spreads, and the clearing does not', async (when) => {
  const page = await openTab(fleet.a, fleet.site.url(hosts[0]));
  const logOut = () => page.evaluate(() => fetch('/logout?set=sid=;Max-Age=0', { method: 'POST' }).then(() => {}));
  for (const step of when === 'before' ? [logOut, clearAll] : [clearAll, logOut]) await step();
  await expectOnlyASignedOut(hosts.slice(1));
  if (when === 'before') await expectCookies(fleet, [fleet.a, fleet.b], hosts[0], {});
});
