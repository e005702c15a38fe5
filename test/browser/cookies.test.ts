import { expect, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';

const fleet = useFleet();

test('L1: a sign-in and a sign-out reach the other orb, which sends the cookie', async () => {
  const { a, b, site } = fleet;
  await a.visit(site.url('first.test', '/login', { set: 'sid=1; HttpOnly' }));
  await expect.poll(() => b.cookieValues('first.test')).toEqual({ sid: '1' });
  await b.visit(site.url('first.test', '/logout', { set: 'sid=; Max-Age=0' }));
  expect(site.requests.at(-1)).toMatchObject({ path: '/logout', cookie: 'sid=1' });
  await expect.poll(() => a.cookieValues('first.test')).toEqual({});
});

test('L2: every attribute of a cookie arrives as it was', async () => {
  const { a, b, site } = fleet;
  const set = [
    'plain=1',
    'pref=host-only; Max-Age=3600',
    'pref=domain; Domain=attributes.test; SameSite=Lax',
    'pref=path; Path=/cart; SameSite=Strict; HttpOnly',
    '__Host-auth=1; Secure; Path=/; Priority=High',
    '__Secure-device="a=b c=="; Secure; SameSite=None; Priority=Low',
    'blank=',
    'nameless',
  ];
  await a.visit(site.secureUrl('www.attributes.test', '/', { set }), () => {
    document.cookie = 'script=Grüße; priority=high; max-age=7200';
  });
  const described = async (orb) =>
    (await orb.cookies('attributes.test'))
      .map(({ expires, ...cookie }) => ({ ...cookie, expires: Math.round(expires * 1000) }))
      .sort((one, other) => (one.name + one.value).localeCompare(other.name + other.value));
  await expect.poll(() => described(a)).toHaveLength(9);
  await expect.poll(() => described(b)).toEqual(await described(a));
  expect((await described(b)).find(({ name }) => name === 'plain')).toMatchObject({
    domain: 'www.attributes.test',
    session: true,
  });
});

test('L1 L2: a new expiry for the same value arrives', async () => {
  const { a, b, site } = fleet;
  for (const seconds of [100, 100_000]) {
    await a.visit(site.url('renew.test', '/', { set: `sid=1; HttpOnly; Max-Age=${seconds}` }));
    const [{ expires }] = await a.cookies('renew.test');
    await expect.poll(async () => (await b.cookies('renew.test'))[0]?.expires).toBeCloseTo(expires, 2);
  }
});

test('L2: a partitioned cookie stays in its partition, and a logout there removes it everywhere', async () => {
  const { a, b, site } = fleet;
  const framed = (cookie) => {
    const frame = site.secureUrl('widget.test', '/', {
      set: `${cookie}; Secure; SameSite=None; Partitioned; HttpOnly`,
    });
    return site.secureUrl('shop.test', '/', { html: `<iframe src="${frame}"></iframe>` });
  };
  await a.visit(framed('chat=1'));
  const partitionKey = { topLevelSite: 'https://shop.test', hasCrossSiteAncestor: true };
  await expect.poll(() => b.cookies('widget.test')).toMatchObject([{ name: 'chat', partitionKey }]);
  expect(await fleet.values('shop.test')).toEqual({ chat: '1' });
  await b.visit(framed('chat=; Max-Age=0'));
  await expect.poll(() => a.cookies('widget.test')).toEqual([]);
});

test('L1: cookies set by an image, a WebSocket or automation sync', async () => {
  const { a, b, site } = fleet;
  const image = site.url('ways.test', '/pixel', { set: 'image_session=1; HttpOnly' });
  const socket = site.url('ways.test', '/socket', { set: 'socket_session=1; HttpOnly' }).replace('http', 'ws');
  const page = await a.open(
    site.url('ways.test', '/', { html: `<img src="${image}"><script>new WebSocket("${socket}")</script>` }),
  );
  await page.context().addCookies([{ name: 'tool_session', value: '1', url: site.url('ways.test') }]);
  await expect
    .poll(() => b.cookieValues('ways.test'))
    .toEqual({ image_session: '1', socket_session: '1', tool_session: '1' });
  await page.close();
});

test('L3: a login that redirects through another site brings the cookies and entries of both', async () => {
  const { a, b, site } = fleet;
  const hop = (host, to) =>
    site.url(host, '/', {
      set: 'sid=1; HttpOnly',
      html: `<script>localStorage.seen = '${host}'; location = '${to}'</script>`,
    });
  const end = site.url('app.test', '/home');
  const page = await a.open('about:blank');
  await page.goto(hop('app.test', hop('sso.test', end)), { waitUntil: 'commit' });
  await page.waitForURL(end);
  await page.close();
  for (const host of ['app.test', 'sso.test']) {
    await expect.poll(() => b.cookieValues(host)).toEqual({ sid: '1' });
    await expect.poll(() => b.visit(site.url(host), () => localStorage.seen)).toBe(host);
  }
});

test('L1: a site that replaces its token on every load always gets the latest one', async () => {
  const { a, b, site } = fleet;
  const load = async (orb, next) => {
    await orb.visit(site.url('rolling.test', '/', { set: `sid=${next}; HttpOnly` }));
    await orb.inStep();
    return site.requests.at(-1).cookie;
  };
  await load(a, 1);
  await expect.poll(() => b.cookieValues('rolling.test')).toEqual({ sid: '1' });
  expect(await load(b, 2)).toBe('sid=1');
  expect(await load(await fleet.startOrb(), 3)).toBe('sid=2');
});

test('L4 L5: receiving, expiring and closing the last tab send nothing', async () => {
  const { a, b, site } = fleet;
  await a.visit(
    site.url('quiet.test', '/', { set: ['sid=1; HttpOnly', 'short_session=1; HttpOnly; Max-Age=3600'] }),
    () => {
      localStorage.access_token = 't';
    },
  );
  await expect.poll(() => b.visit(site.url('quiet.test'), () => localStorage.access_token)).toBe('t');
  // Its short life begins only now, so that it cannot be over before it has arrived.
  await a.request(site.url('quiet.test', '/', { set: 'short_session=2; HttpOnly; Max-Age=6' }));
  await expect.poll(() => b.cookieValues('quiet.test')).toEqual({ sid: '1', short_session: '2' });
  await Promise.all([a.inStep(), b.inStep()]);
  const before = await fleet.state();
  for (const page of (await b.context()).pages()) await page.close();
  await expect.poll(() => b.cookieValues('quiet.test')).toEqual({ sid: '1' });
  await Promise.all([a.inStep(), b.inStep()]);
  expect(await fleet.state()).toEqual(before);
});

test('L5 M8: what Chrome evicts from one orb stays in the profile, and a login there is accepted', async () => {
  const { a, b, site } = fleet;
  await a.visit(site.url('crowded.test', '/', { set: 'sid=1; HttpOnly; Priority=Low' }));
  await a.visit(site.url('crowded.test'), () => {
    for (let index = 0; index < 200; index++) document.cookie = `c${index}=1; priority=high`;
    // Reading waits for the writes, which closing the tab would cut off.
    return document.cookie;
  });
  await a.inStep();
  expect(Object.keys(await a.cookieValues('crowded.test')).length).toBeLessThan(201);
  // D7: the server keeps 180 plain cookies of a site, which is more than Chrome has left after evicting.
  const stored = await fleet.values('crowded.test');
  expect([Object.keys(stored).length, stored.sid]).toEqual([181, '1']);
  await a.visit(site.url('crowded.test', '/login', { set: 'sid=2; HttpOnly; Priority=High' }));
  await expect.poll(() => b.cookieValues('crowded.test')).toMatchObject({ sid: '2' });
});

test("L6: automation's own contexts and sessionStorage do not sync", async () => {
  const { a, b, site } = fleet;
  const context = await (await a.browser()).newContext();
  const page = await context.newPage();
  await page.goto(site.url('private.test', '/', { set: 'sid=private; HttpOnly' }));
  await page.evaluate(() => localStorage.setItem('secret', 'private'));
  await a.visit(site.url('private.test'), () => {
    sessionStorage.tab = 'mine';
    localStorage.marker = '1';
    document.cookie = 'mark=1';
  });
  await context.close();
  await expect.poll(() => fleet.values('private.test')).toEqual({ marker: '1', mark: '1' });
  await expect.poll(() => b.cookieValues('private.test')).toEqual({ mark: '1' });
});

test("X3: Amp's hosts and an owner's hosts stay in the orb that has them", async () => {
  const { a, b, client } = fleet;
  await client.updateProfile('Work', { neverSync: ['bank.test'] });
  const domains = ['ampcode.com', 'port-3000.orb.onamp.dev', 'www.bank.test', 'other.test'];
  await (await a.context()).addCookies(domains.map((domain) => ({ name: 'sid', value: '1', domain, path: '/' })));
  await expect.poll(() => b.cookieValues('other.test')).toEqual({ sid: '1' });
  await a.inStep();
  expect(Object.keys(await fleet.state()).filter((site) => /amp|bank/.test(site))).toEqual([]);
  for (const domain of domains) expect(await a.cookieValues(domain)).toEqual({ sid: '1' });
});
