import { expect, onTestFinished, test } from 'vitest';
import { startStrictSite } from '../sites/strict.ts';
import { useFleet } from '../support/fleet.ts';
import { openTab, openTabs, problemsOf, settle } from '../support/sign-ins.ts';

const fleet = useFleet();
const tokensOf = (user) => ({
  access_token: `at-${user}-1234567890abcdef`,
  refresh_token: `rt-${user}-1234567890abcdef`,
});
const ADA = tokensOf('ada');
const RENEWAL = { method: 'POST', body: `grant_type=refresh_token&refresh_token=${ADA.refresh_token}` };

const json = (response, value) => response.setHeader('content-type', 'application/json').end(JSON.stringify(value));
const statusOf = (page, path, init?) =>
  page.evaluate(([path, init]) => fetch(path, init).then(({ status }) => status, String), [path, init]);

/** A tab of a site whose sign-in has reached the profile: `auth` in local storage, or with none a session cookie. */
async function signedIn(host, auth?) {
  const page = await openTab(fleet.a, fleet.site.url(host));
  if (auth) await page.evaluate((value) => localStorage.setItem('auth', value), JSON.stringify(auth));
  else await statusOf(page, '/login?set=sid=ada;HttpOnly;Path=/', { method: 'POST', body: 'password=x' });
  await expect.poll(() => fleet.values(host)).not.toEqual({});
  await settle(fleet.a, fleet.b);
  return page;
}

/** Sends `count` requests at once. The site answers the first `atOnce`, and the rest only when all have arrived. */
async function expectParallel(page, path, count, init?, atOnce = 0) {
  const all = Promise.withResolvers();
  let arrived = 0;
  fleet.site.route(path.split('?')[0], async (_request, response) => {
    if (++arrived === count) all.resolve();
    if (arrived > atOnce) await all.promise;
    return json(response, { access_token: `at-${arrived}-1234567890abcdef` });
  });
  // Chrome's cache would put requests for one address in a row.
  const statuses = Array.from({ length: count }, () => statusOf(page, path, { cache: 'no-store', ...init }));
  await expect.poll(() => arrived, { timeout: 8000 }).toBe(count);
  expect(await Promise.all(statuses)).toEqual(Array(count).fill(200));
}

test('requests with a session cookie to an address that says refresh run in parallel', async () => {
  await expectParallel(await signedIn('widgets.test'), '/api/widgets/refresh', 5);
});

test('requests with a refresh token that the site keeps run in parallel', async () => {
  const page = await signedIn('scopes.test', ADA);
  await expectParallel(page, '/oauth/token', 20, RENEWAL, 15);
  expect(await problemsOf(fleet.a, 'scopes.test')).not.toMatch(/renewal/);
});

test('M17: a refresh token that the site has kept before is still used once when it rotates', async () => {
  const first = await signedIn('late.test', ADA);
  const pages = [first, ...(await openTabs([fleet.a, fleet.b], fleet.site.url('late.test')))];
  let [current, rotates] = [ADA.refresh_token, false];
  fleet.site.route('/late/token', ({ body }, response) => {
    if (body !== `refresh_token=${current}`) return response.writeHead(401).end();
    if (rotates) current += 'x';
    return json(response, { ...ADA, refresh_token: current });
  });
  const renew = (page) =>
    page.evaluate(async () => {
      const body = `refresh_token=${JSON.parse(localStorage.auth).refresh_token}`;
      const response = await fetch('/late/token', { method: 'POST', body });
      if (response.ok) localStorage.auth = await response.text();
      return response.status;
    });
  for (const page of [pages[0], pages[2]]) expect(await renew(page)).toBe(200);
  rotates = true;
  expect(await Promise.all([pages[0], pages[2]].map(renew))).toEqual([200, 200]);
});

test('a long poll that once set the session cookie keeps no other waiting, in any orb', async () => {
  const page = await signedIn('polls.test');
  await statusOf(page, '/api/events?set=sid=ada2;HttpOnly;Path=/');
  await expect.poll(() => fleet.values('polls.test')).toEqual({ sid: 'ada2' });
  await settle(fleet.a, fleet.b);
  const other = await openTab(fleet.b, fleet.site.url('polls.test'));
  const open = [];
  fleet.site.route('/api/events', (_request, response) => open.push(response));
  const polls = [page, page, other].map((tab, at) => statusOf(tab, `/api/events?tab=${at}`));
  await expect.poll(() => open.length, { timeout: 8000 }).toBe(3);
  for (const response of open) response.end();
  expect(await Promise.all(polls)).toEqual([200, 200, 200]);
});

test('a setting that is named like a refresh token is not taken for one', async () => {
  const page = await signedIn('settings.test', { token: ADA.access_token, autoRefresh: 'true' });
  await expectParallel(page, '/api/list?refresh=true', 5);
});

test('a renewal that its page gives up lets the next one go', async () => {
  const site = await startStrictSite({ host: 'abort.test' });
  const page = await openTab(fleet.a, site.url());
  await site.login(page);
  await expect.poll(() => fleet.values(site.host)).not.toEqual({});
  expect(await site.renew(page)).toBe('renewed');
  await expect.poll(async () => (await fleet.values(site.host)).auth).toContain(site.state.current);
  const stall = site.stallNext('before');
  await page.evaluate(() => {
    window.first = new AbortController();
    const body = JSON.stringify({ refreshToken: read().refresh_token });
    fetch('/auth/refresh', { method: 'POST', body, signal: first.signal }).catch(() => {});
  });
  await stall.arrived;
  const second = site.renew(page);
  // This one is held after the second, and let go at once.
  await statusOf(page, '/csrf/token');
  await page.evaluate(() => first.abort());
  expect(await second).toBe('renewed');
});

test.each(['application/x-ndjson', 'application/json'])('a stream of %s reaches the page as it comes', async (type) => {
  const page = await signedIn(`${type.slice(12)}.test`, { token: ADA.access_token });
  fleet.site.route('/api/dataset/refresh', (_request, response) => {
    onTestFinished(() => void response.end());
    response.writeHead(200, { 'content-type': type }).write('[1,');
  });
  const chunk = await page.evaluate(async (token) => {
    const { body } = await fetch('/api/dataset/refresh', {
      method: 'POST',
      headers: { authorization: `Bearer ${token}` },
    });
    return new TextDecoder().decode((await body.getReader().read()).value);
  }, ADA.access_token);
  expect(chunk).toBe('[1,');
});

test('M17: a refresh cookie that was set on the way to a password form is used once', async () => {
  const site = await startStrictSite({ host: 'invite.test', carrier: 'cookie', store: 'none' });
  site.state.current = `rt1${'b'.repeat(24)}`;
  const set = `refresh=${site.state.current}; HttpOnly; Secure; Path=/`;
  await openTab(fleet.a, site.url(`/welcome?${new URLSearchParams({ set, html: '<input type=password>' })}`));
  await expect.poll(() => fleet.values(site.host)).toEqual({ refresh: site.state.current });
  await settle(fleet.a, fleet.b);
  const pages = await openTabs([fleet.a, fleet.b], site.url());
  for (let round = 0; round < 3; round++)
    expect(await Promise.all(pages.map(site.renew))).toEqual(['renewed', 'renewed']);
});

test.each([
  ['readable', 'own.test', false],
  ['unreadable', 'own-scrambled.test', true],
])('P8: an orb with --renew keeps the renewal of its own %s sign-in to itself', async (_name, host, isScrambled) => {
  const site = await startStrictSite({ host, store: isScrambled ? 'scrambled' : 'local' });
  await site.login(await openTab(fleet.a, site.url()));
  await expect.poll(() => fleet.values(host)).not.toEqual({});
  const before = await fleet.values(host);
  const orb = await fleet.startOrb({ profile: 'Work', readOnly: true, renew: true });
  const page = await openTab(orb, site.url());
  await site.login(page);
  for (let round = 0; round < 2; round++) expect(await site.renew(page)).toBe('renewed');
  await settle(orb);
  expect(await fleet.values(host)).toEqual(before);
});

test('M17 D8: an orb that stops right after a renewal which its page did not store still sends the new token', async () => {
  const site = await startStrictSite({ host: 'stopping.test' });
  const orb = await fleet.startOrb();
  const page = await orb.open(site.url());
  await site.login(page);
  expect(await site.renew(page)).toBe('renewed');
  await page.evaluate(async () => {
    await fetch('/auth/refresh', { method: 'POST', body: JSON.stringify({ refreshToken: read().refresh_token }) });
  });
  await orb.run('stop');
  expect((await fleet.values(site.host)).auth).toContain(site.state.current);
});
