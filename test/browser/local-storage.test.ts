import puppeteer from 'puppeteer-core';
import { expect, onTestFinished, test } from 'vitest';
import { readLocalStorage } from '../../agent/chrome-files/local-storage/store.ts';
import { useFleet } from '../support/fleet.ts';
import { until } from '../support/orb.ts';

const fleet = useFleet();

/** JSON carries unpaired surrogates and `__proto__` through automation unharmed. */
const entriesIn = async (frame) =>
  JSON.parse(
    await frame.evaluate(() =>
      JSON.stringify(
        Array.from({ length: localStorage.length }, (_, at) => [
          localStorage.key(at),
          localStorage.getItem(localStorage.key(at)),
        ]).sort(),
      ),
    ),
  );

test('L1: writes, removals and a clear reach an open tab as storage events', async () => {
  const { a, b, site } = fleet;
  const [here, there] = await Promise.all([a, b].map((orb) => orb.open(site.url('events.test'))));
  const steps = [
    [() => localStorage.setItem('theme', 'dark'), ['theme', 'dark']],
    [() => localStorage.setItem('theme', 'light'), ['theme', 'light']],
    [() => localStorage.removeItem('theme'), ['theme', null]],
    [() => localStorage.setItem('draft', 'x'), ['draft', 'x']],
    [() => localStorage.clear(), ['draft', null]],
  ];
  for (const [script, event] of steps) {
    await here.evaluate(script);
    await expect.poll(() => there.evaluate(() => storageEvents.at(-1))).toEqual(event);
  }
  expect(await there.evaluate(() => storageEvents.length)).toBe(steps.length);
  expect(await here.evaluate(() => storageEvents)).toEqual([]);
  await Promise.all([here.close(), there.close()]);
});

test('L2 P2: any string is exact, live and in a new orb', async () => {
  const { a, b, site } = fleet;
  const entries = [
    ['', 'no name'],
    ['__proto__', 'x'],
    ['empty', ''],
    ['half \ud83c', '\udf6a\0\n'],
    ['latin', 'Grüße ÿ'],
    ['ключ', '日本語 🍪'],
    ['large', 'x'.repeat(3_000_000)],
  ].sort();
  // The tab stays open: Chrome itself loses a write of megabytes that is still on its way when it ends the renderer.
  const here = await a.open(site.url('exact.test'));
  await here.evaluate(
    (json) => JSON.parse(json).map((entry) => localStorage.setItem(...entry)),
    JSON.stringify(entries),
  );
  const there = await b.open(site.url('exact.test'));
  await expect.poll(async () => (await entriesIn(there)).length).toBe(entries.length);
  expect(await entriesIn(there)).toEqual(entries);
  await Promise.all([here.close(), there.close()]);
  await a.inStep();
  expect(await entriesIn(await (await fleet.startOrb()).open(site.url('exact.test')))).toEqual(entries);
});

test('L2: a frame keeps a value for each top-level site, live and in a new orb', async () => {
  const { a, b, site } = fleet;
  const frameOf = (url) => `<iframe src="${url}"></iframe>`;
  const widget = site.url('widget.test');
  const places = {
    'under shop': site.url('shop.test', '/', { html: frameOf(widget) }),
    'under blog': site.url('blog.test', '/', { html: frameOf(widget) }),
    'under itself': site.url('widget.test', '/', {
      html: frameOf(site.url('shop.test', '/', { html: frameOf(widget) })),
    }),
    alone: widget,
  };
  const inWidget = async (orb, url, script, argument) => {
    const page = await orb.open(url);
    const result = await page.frames().at(-1).evaluate(script, argument);
    await page.close();
    return result;
  };
  for (const [value, url] of Object.entries(places))
    await inWidget(a, url, (value) => localStorage.setItem('place', value), value);
  for (const orb of [b, undefined]) {
    const reader = orb ?? (await fleet.startOrb());
    for (const [value, url] of Object.entries(places))
      await expect.poll(() => inWidget(reader, url, () => localStorage.place)).toBe(value);
  }
});

test.each([
  ['a popup that closes at once', (url) => `open('${url("localStorage.late = 'yes'; close()")}')`],
  ['pagehide', () => `addEventListener('pagehide', () => { localStorage.late = 'yes' })`],
  [
    'an iframe that is removed',
    () =>
      `const frame = document.body.appendChild(document.createElement('iframe')); frame.contentWindow.localStorage.late = 'yes'; frame.remove()`,
  ],
])('L3: a write in %s is not missed', async (what, script) => {
  const { a, site } = fleet;
  const host = `${what.replaceAll(' ', '-')}.test`;
  const page = await a.open(site.url(host));
  await page.evaluate(`{ ${script((code) => site.url(host, '/', { html: `<script>${code}</script>` }))} }; 0`);
  await page.goto('about:blank');
  await expect.poll(() => fleet.values(host)).toEqual({ late: 'yes' });
  await page.close();
});

test('L3 M5: Clear-Site-Data signs out everywhere', async () => {
  const { a, b, site } = fleet;
  await a.visit(site.secureUrl('clear.test', '/', { set: 'sid=1; HttpOnly' }), () =>
    localStorage.setItem('access_token', 't'),
  );
  await expect.poll(() => fleet.values('clear.test')).toEqual({ sid: '1', access_token: 't' });
  await a.visit(site.secureUrl('clear.test', '/bye', { header: 'Clear-Site-Data: "cookies", "storage"' }));
  await expect.poll(() => fleet.values('clear.test')).toEqual({});
  await expect.poll(() => b.visit(site.secureUrl('clear.test'), () => localStorage.length)).toBe(0);
  expect(await b.cookies('clear.test')).toEqual([]);
});

test('M5: removing a token and setting its successor in one task is no sign-out', async () => {
  const { a, b, site } = fleet;
  const [here, there] = await Promise.all([a, b].map((orb) => orb.open(site.url('successor.test'))));
  for (let round = 0; round < 20; round++) {
    await here.evaluate((round) => {
      round % 2 ? localStorage.clear() : localStorage.removeItem('access_token');
      document.cookie = 'auth=; max-age=0';
      localStorage.setItem('access_token', `t${round}`);
      document.cookie = `auth=c${round}`;
    }, round);
    await expect
      .poll(() => there.evaluate(() => localStorage.access_token + document.cookie))
      .toBe(`t${round}auth=c${round}`);
  }
  expect((await fleet.state())['successor.test'].epoch).toBe(0);
  await Promise.all([here.close(), there.close()]);
});

test('L4: several tabs that each report a write do not send it twice or out of order', async () => {
  const { a, b, site } = fleet;
  const tabs = await Promise.all([a, a, a, b].map((orb) => orb.open(site.url('tabs.test'))));
  const there = tabs.pop();
  for (let count = 1; count <= 60; count++)
    await tabs[count % 3].evaluate((count) => localStorage.setItem('count', count), count);
  await expect.poll(() => there.evaluate(() => localStorage.count)).toBe('60');
  const seen = await there.evaluate(() => storageEvents.map(([, value]) => Number(value)));
  expect(seen).toEqual([...new Set(seen)].sort((one, other) => one - other));
  await Promise.all([...tabs, there].map((tab) => tab.close()));
});

test('L1: a tab that shows a dialog does not keep entries from arriving', async () => {
  const { a, b, site } = fleet;
  const stuck = await b.open(site.url('dialog.test'));
  const shown = stuck.waitForEvent('dialog');
  const answered = stuck.evaluate(() => alert('Stuck'));
  const dialog = await shown;
  await a.visit(site.url('dialog.test', '/', { set: 'sid=1; HttpOnly' }), () => localStorage.setItem('theme', 'dark'));
  await expect.poll(() => b.cookieValues('dialog.test')).toEqual({ sid: '1' });
  await expect.poll(() => fleet.values('dialog.test')).toEqual({ sid: '1', theme: 'dark' });
  await dialog.dismiss();
  await answered;
  await expect.poll(() => stuck.evaluate(() => localStorage.theme)).toBe('dark');
  await stuck.close();
});

test('L7: an entry arrives with no request, connection, service worker, tab or history entry', async () => {
  const { a, b, site } = fleet;
  site.route('/worker.js', (_request, response) =>
    response
      .setHeader('content-type', 'text/javascript')
      .end("onfetch = (event) => event.waitUntil(fetch('/worker-ran'))"),
  );
  await b.visit(site.secureUrl('worker.test'), () =>
    navigator.serviceWorker
      .register('/worker.js')
      .then(() => navigator.serviceWorker.ready)
      .then(() => 0),
  );
  const [here, unvisited] = await Promise.all(
    [site.secureUrl('worker.test'), site.url('unvisited.test')].map((url) => a.open(url)),
  );
  const context = await b.context();
  const tools = await puppeteer.connect({ browserURL: b.cdpUrl });
  const opened = [];
  context.on('page', (page) => opened.push(page.url()));
  const observe = async () => ({
    requests: site.requests.length,
    ...site.state,
    opened: [...opened],
    pages: (await tools.pages()).length,
  });
  const before = await observe();

  for (const page of [here, unvisited]) await page.evaluate(() => localStorage.setItem('theme', 'arrived-unseen'));
  await expect
    .poll(async () => (await readLocalStorage(b.home.chrome)).filter(({ value }) => value === 'arrived-unseen'))
    .toHaveLength(2);
  expect(await observe()).toEqual(before);
  await tools.disconnect();

  const history = await b.open('chrome://history');
  await history.getByText('worker.test').first().waitFor();
  expect(await history.getByText('unvisited.test').count()).toBe(0);
  await Promise.all([here, unvisited, history].map((page) => page.close()));
});

test('L8: two tabs that answer each other, and a site that never pauses, are coalesced and still converge', async () => {
  const { a, b, site } = fleet;
  const [ping, pong, busy] = await Promise.all([
    a.open(site.url('echo.test')),
    b.open(site.url('echo.test')),
    a.open(site.url('busy.test')),
  ]);
  const watching = await b.open(site.url('busy.test'));
  for (const page of [ping, pong])
    await page.evaluate(() =>
      addEventListener('storage', (event) => window.isOver || localStorage.setItem('ball', Number(event.newValue) + 1)),
    );
  await ping.evaluate(() => localStorage.setItem('ball', 0));
  await busy.evaluate(() => {
    window.writes = 0;
    window.timer = setInterval(
      () => Array.from({ length: 4 }, () => localStorage.setItem('count', ++window.writes)),
      4,
    );
  });
  await a.visit(site.url('bystander.test', '/login', { set: 'sid=1; HttpOnly' }));
  await expect.poll(() => b.cookieValues('bystander.test')).toEqual({ sid: '1' });
  await expect.poll(() => busy.evaluate(() => window.writes)).toBeGreaterThan(2000);
  const writes = await busy.evaluate(() => clearInterval(timer) ?? window.writes);
  await ping.evaluate(() => {
    window.isOver = true;
  });

  await expect.poll(() => watching.evaluate(() => localStorage.count)).toBe(String(writes));
  expect(await watching.evaluate(() => storageEvents.length)).toBeLessThan(writes / 4);
  await expect
    .poll(
      async () => new Set(await Promise.all([ping, pong].map((page) => page.evaluate(() => localStorage.ball)))).size,
    )
    .toBe(1);
  await Promise.all([ping, pong, busy, watching].map((page) => page.close()));
});

test('L3: writes are not missed although Chrome starts and deletes whole logs while the agent gets no time', async () => {
  const { a, site } = fleet;
  const hosts = [1, 2, 3, 4, 5].map((n) => `unseen-${n}.test`);
  a.agent.kill('SIGSTOP');
  onTestFinished(() => void a.agent.kill('SIGCONT'));
  for (const host of hosts) {
    const page = await a.open(site.url(host));
    await page.evaluate(() => localStorage.setItem('filler', 'x'.repeat(200_000)));
    await until(async () =>
      (await readLocalStorage(a.home.chrome)).some(({ storageKey }) => storageKey.includes(host)),
    );
    await page.close();
  }
  a.agent.kill('SIGCONT');
  await expect.poll(async () => Object.keys(await fleet.state())).toEqual(expect.arrayContaining(hosts));
});

test('L1: of many origins that change at once, one with an open tab does not wait for the others', async () => {
  const { client, site } = fleet;
  await client.createProfile({ name: 'Many' });
  const orb = await fleet.startOrb({ profile: 'Many' });
  const page = await orb.open('about:blank');
  const urls = Array.from({ length: 300 }, (_, n) => site.url(`many-${n}.test`));
  const items = urls.map((url) => ({ kind: 'entry', storageKey: `${new URL(url).origin}/`, name: 'n', value: 'many' }));
  await client.importBatch('Many', { items, passwords: [] });
  const written = async () => (await readLocalStorage(orb.home.chrome)).map(({ storageKey }) => storageKey);
  await until(async () => (await written()).length > 0);
  await page.goto(urls.at(-1));
  await expect.poll(() => page.evaluate(() => localStorage.n)).toBe('many');
  expect((await written()).length).toBeLessThan(urls.length / 2);
});
