import { describe, expect, test } from 'vitest';
import { CODE, classic, form, serveFlow, singlePage } from '../sites/login-flows.ts';
import { useFleet } from '../support/fleet.ts';
import { runCommand } from '../support/orb.ts';
import { settle } from '../support/sign-ins.ts';

const fleet = useFleet();
let count = 0;

const serve = (routes, options?, host = `flow-${++count}.test`) => serveFlow(fleet.site, host, routes, options);
const rowsOf = async () => (await fleet.client.listSites('Work')).flatMap(({ hosts }) => hosts);
const rowOf = async ({ host }) => (await rowsOf()).find((row) => row.host === host);
const stateOf = async (site) => (await rowOf(site))?.state ?? 'signed_out';
const expectState = (site, state) => expect.poll(() => stateOf(site), { timeout: 8000 }).toBe(state);

async function submit(page, secret = 'right') {
  for (const field of await page
    .locator('form input')
    .first()
    .waitFor()
    .then(() => page.locator('form input').all()))
    await field.fill(secret);
  await page.click('form button');
}

/** Runs with a tab of orb A, which is closed afterwards. */
async function inTab(site, work, orb = fleet.a) {
  const page = await orb.open(site.url());
  await work(page).finally(() => page.close());
}

const logIn = (site) =>
  inTab(site, async (page) => {
    await submit(page);
    await expect.poll(async () => (await rowOf(site))?.workedAt).toBeTruthy();
    await settle(fleet.a, fleet.b);
  });

/** Evidence is sent in order, so once another site's login has arrived, whatever came before it has too. */
async function expectToStay(site, state) {
  await logIn(serve(classic('/login')));
  expect(await stateOf(site)).toBe(state);
}

const twoSteps = (setAt, confirmPath = '/auth/confirm') => ({
  '/': ({ isIn }) => (isIn ? 'Home' : { to: '/entrar' }),
  'GET /entrar': ({ newSession }) => ({ html: form('/entrar'), set: setAt === 'form' && newSession() }),
  'POST /entrar': ({ newSession }) => ({ to: '/paso', set: setAt === 'password' && newSession() }),
  '/paso': () => form(confirmPath, CODE),
  [confirmPath]: ({ session, logIn }) => ({ to: '/', set: session ? logIn(session) && undefined : logIn() }),
});

describe('H6: a login', () => {
  test.each([
    ['at a German address, with a field named p', classic('/anmelden')],
    ['at a Japanese address', classic(encodeURI('/ログイン'))],
    [
      'in place, with no redirect',
      { 'GET /': ({ isIn }) => (isIn ? 'Home' : form('/')), 'POST /': ({ logIn }) => ({ html: 'Home', set: logIn() }) },
    ],
    ['of a single-page app', singlePage('localStorage')],
    [
      'whose cookie has an unusual name and no HttpOnly mark',
      classic('/entrar'),
      { cookieName: 'xs', attributes: 'Path=/' },
    ],
  ])('%s counts, and expires when the site drops it', async (_name, routes, options?) => {
    const site = serve(routes, options);
    await logIn(site);
    expect(await stateOf(site)).toBe('signed_in');
    const held = await fleet.values(site.host);
    site.drop();
    await inTab(site, () => expectState(site, 'expired'), fleet.b);
    expect(await fleet.values(site.host)).toEqual(held);
    await inTab(site, (page) => submit(page).then(() => expectState(site, 'signed_in')));
  });

  test.each(['form', 'password', 'code'])(
    'in two steps, with its cookie set at the %s, counts only after the second',
    async (setAt) => {
      const site = serve(twoSteps(setAt));
      await inTab(site, async (page) => {
        await submit(page);
        await page.waitForURL('**/paso');
        await expectToStay(site, 'signed_out');
        await submit(page);
        await expectState(site, 'signed_in');
      });
    },
  );

  test.each([
    ['gets 200, the form and a new cookie', ({ newSession }) => ({ html: form('/login'), set: newSession() })],
    ['is redirected to the form at another address', ({ newSession }) => ({ to: '/nochmal', set: newSession() })],
  ])('with a wrong password that %s does not count', async (_name, answer) => {
    const fields = '<input name="user"><input type="password" name="password">';
    const site = serve(
      classic('/login', {
        'GET /login': () => form('/login', fields),
        'POST /login': answer,
        '/nochmal': () => form('/login'),
      }),
    );
    await inTab(site, async (page) => {
      await Promise.all([page.waitForEvent('load'), submit(page, 'wrong')]);
      await page.goto(site.url('/about'));
      await expectToStay(site, 'signed_out');
    });
  });

  test('in a popup that ends by postMessage counts for its opener', async () => {
    const provider = serve({
      'GET /': () => form('/'),
      'POST /': ({ logIn }) => ({ set: logIn(), html: '<script>opener.postMessage("ticket", "*"); close()</script>' }),
    });
    const site = serve({
      '/': () =>
        `<button onclick="window.open('${provider.url()}')">Go</button><script>onmessage = () => fetch('/trade', { method: 'POST' })</script>`,
      '/trade': ({ logIn }) => ({ set: logIn() }),
    });
    await inTab(site, async (page) => {
      const [popup] = await Promise.all([page.waitForEvent('popup'), page.click('button')]);
      await submit(popup).catch(() => {});
      for (const each of [provider, site]) await expectState(each, 'signed_in');
    });
  });

  test('that lives in sessionStorage is for one tab only, and sites says why', async () => {
    const site = serve(singlePage('sessionStorage'));
    await inTab(site, (page) => submit(page).then(() => expectState(site, 'tab_only')));
    expect((await fleet.b.cli('sites')).stdout).toMatch(/one tab only.*sessionStorage/s);
  });
});

describe('H6: a sign-in does not expire at', () => {
  const twoPasswords = '<input type="password"><input type="password">';
  test.each([
    ['a forbidden page', '/x', () => ({ status: 403, html: 'No' })],
    ['one refused API call', '/x', () => '<script>fetch("/refuse")</script>'],
    ['a form that changes the password', '/x', () => form('/x', twoPasswords)],
    ['a prompt to confirm the password', '/x', () => ({ to: '/bestaetigen' })],
    ['its login page, when that is asked for', '/anmelden', () => form('/anmelden')],
  ])('%s', async (_name, path, route) => {
    const more = { '/refuse': () => ({ status: 401 }), '/bestaetigen': () => form('/x', '<input type="password">') };
    const site = serve(classic('/anmelden', { ...more, [`GET ${path}`]: route }));
    await logIn(site);
    await inTab(site, (page) => page.goto(site.url(path)).then(() => expectToStay(site, 'signed_in')));
  });
});

/** An app that sends its visitors to an identity provider on another site, and takes a code back. */
function withProvider(providerRoutes) {
  const provider = serve(providerRoutes((back) => `${back}?code=c0de${crypto.randomUUID()}`));
  const app = serve({
    '/': ({ isIn }) => (isIn ? 'Home' : { to: `${provider.url('/start')}?client_id=1&back=${app.url('/retour')}` }),
    '/retour': ({ logIn }) => ({ to: '/', set: logIn() }),
  });
  return { provider, app };
}
const plainProvider = (issue) => ({
  'GET /start': ({ isIn, url }) => (isIn ? { to: issue(url.searchParams.get('back')) } : form('')),
  'POST /start': ({ logIn, url }) => ({ to: issue(url.searchParams.get('back')), set: logIn() }),
});

describe('H6: more shapes', () => {
  const expectToExpire = async (site) => {
    site.drop();
    await inTab(site, () => expectState(site, 'expired'));
  };

  test('an identity provider signs the app in, renews it silently, and expires it only by asking again', async () => {
    const { provider, app } = withProvider(plainProvider);
    await logIn(app);
    await expectState(provider, 'signed_in');
    app.drop();
    await inTab(app, () => expectToStay(app, 'signed_in'));
    provider.drop();
    await expectToExpire(app);
  });

  test('a login that asks for the name first, in Russian', async () => {
    const [name, secret] = ['/вход', '/пароль'].map(encodeURI);
    const site = serve({
      '/': ({ isIn }) => (isIn ? 'Главная' : { to: name }),
      [`GET ${name}`]: () => form(name, '<input name="i" autocomplete="username">'),
      [`POST ${name}`]: () => ({ to: secret }),
      [`GET ${secret}`]: () => form(secret, '<input type="password" name="s">'),
      [`POST ${secret}`]: ({ logIn }) => ({ to: '/', set: logIn() }),
    });
    await inTab(site, async (page) => {
      await submit(page);
      await page.waitForSelector('[type=password]');
      await submit(page);
      await expectState(site, 'signed_in');
    });
    await expectToExpire(site);
  });

  test.each([
    ['only a password', classic('/acces', { 'GET /acces': () => form('/acces', '<input type="password" name="t">') })],
    [
      'a script that redirects',
      classic('/giris', { '/': ({ isIn }) => (isIn ? 'Home' : '<script>location = "/giris"</script>') }),
    ],
    [
      'a meta refresh',
      classic('/accedi', { '/': ({ isIn }) => (isIn ? 'Home' : '<meta http-equiv="refresh" content="0; /accedi">') }),
    ],
    [
      'a form with status 401',
      classic('/logga', { '/': ({ isIn }) => (isIn ? 'Home' : { status: 401, html: form('/logga') }) }),
    ],
    [
      'a form in a shadow tree',
      classic('/ingresar', {
        'GET /ingresar': () => `<div><template shadowrootmode="open">${form('/ingresar')}</template></div>`,
      }),
    ],
    [
      'a cookie that every page rewrites',
      classic('/zaloguj', {
        '/': ({ isIn, logIn, newSession }) =>
          isIn ? { html: 'Home', set: logIn() } : { to: '/zaloguj', set: newSession() },
      }),
    ],
  ])('a site with %s signs in and expires', async (_name, routes) => {
    const site = serve(routes);
    await logIn(site);
    expect(await stateOf(site)).toBe('signed_in');
    await expectToExpire(site);
  });

  test('a link from an e-mail counts once check has seen it work', async () => {
    const site = serve(classic('/login', { '/m/Zk3fQ9aLx7Tq2WcB8nYd': ({ logIn }) => ({ to: '/', set: logIn() }) }));
    await fleet.a.visit(site.url('/m/Zk3fQ9aLx7Tq2WcB8nYd'));
    expect(await fleet.a.cli('check', site.url())).toMatchObject({ status: 0 });
    expect(await stateOf(site)).toBe('signed_in');
  });

  test.each([
    ['a newsletter form', '<input type="email" name="e">'],
    ['a search form', '<input name="q">'],
  ])('%s that sets a session cookie is no login', async (_name, fields) => {
    const site = serve({
      'GET /': () => form('/send', fields),
      '/send': ({ newSession }) => ({ to: '/thanks', set: newSession() }),
      '/thanks': () => 'Thanks',
    });
    await inTab(site, async (page) => {
      await submit(page, 'a@b.test');
      await page.waitForURL('**/thanks');
      await expectToStay(site, 'signed_out');
    });
  });

  test('a wrong password in a single-page app that answers 200 with a cookie is no login', async () => {
    const script = `<script>onsubmit = (event) => { event.preventDefault(); fetch('/api/login', { method: 'POST', body: 'password=x' }); }</script>`;
    const site = serve({
      '/': () => form('') + script,
      '/api/login': ({ newSession }) => ({ json: { ok: false }, set: newSession() }),
    });
    await inTab(site, async (page) => {
      await submit(page, 'wrong');
      await expect.poll(() => fleet.values(site.host)).toHaveProperty('sid');
      await expectState(site, 'signed_out');
    });
  });

  test("a link through one site to another's login page expires neither, and a public page revives nothing", async () => {
    const other = serve(classic('/login'));
    const site = serve(classic('/login', { '/out': () => ({ to: other.url() }) }));
    await logIn(site);
    await inTab(site, (page) => page.goto(site.url('/out')).then(() => expectToStay(site, 'signed_in')));
    await expectToExpire(site);
    await inTab(site, async (page) => {
      await page.goto(site.url('/about'));
      // A page counts as an ordinary one only after a while.
      await page.waitForFunction(() => performance.now() > 2000);
      await expectToStay(site, 'expired');
    });
  });
});

test('H6: sibling hosts have states of their own, which --require-site follows', async () => {
  const logout = { '/logout': () => ({ to: '/about', set: 'sid=; Max-Age=0; Path=/' }) };
  const [git, nb] = ['git', 'nb'].map((name) => serve(classic('/login', logout), {}, `${name}.corp.test`));
  const requireSite = (host) =>
    runCommand(['run', '--profile', 'Work', '--require-site', host, '--', 'true'], {
      AMP_PROFILE_URL: fleet.server.url,
      AMP_PROFILE_TOKEN: fleet.token,
    });
  await logIn(git);
  expect(await requireSite(nb.host)).toMatchObject({ status: 1 });
  await logIn(nb);
  await fleet.a.visit(nb.url('/logout'));
  await expectState(nb, 'signed_out');
  expect(await stateOf(git)).toBe('signed_in');

  git.drop();
  await inTab(git, () => expectState(git, 'expired'));
  expect(await requireSite('corp.test')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('corp.test (expired)'),
  });
  expect((await fleet.a.cli('list')).stdout).toContain('; expired: ');
  expect((await fleet.a.run('list')).profiles[0].expiredHosts).toContain(git.host);
});

test('H6: check records the state, opens no tab, and fails on a login page', async () => {
  const site = serve(classic('/anmelden'));
  const [name, value] = site.logIn().split(';')[0].split('=');
  const cookie = { kind: 'cookie', name, value, domain: site.host, path: '/', httpOnly: true, secure: false };
  await fleet.client.importBatch('Work', { items: [cookie], passwords: [] });
  expect(await rowOf(site)).toMatchObject({ state: 'unknown', workedAt: null });
  await expect.poll(() => fleet.a.cookieValues(site.host)).toEqual({ sid: value });

  const tabs = [];
  (await fleet.a.context()).on('page', (page) => tabs.push(page));
  expect(await fleet.a.cli('check', site.url())).toMatchObject({ status: 0 });
  expect(await rowOf(site)).toMatchObject({ state: 'signed_in', workedAt: expect.any(String) });
  site.drop();
  expect(await fleet.a.cli('check', site.url())).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('amp-profile ask'),
  });
  expect([await stateOf(site), tabs]).toEqual(['expired', []]);
  expect((await fleet.b.cli('sites')).stdout).toMatch(new RegExp(`${site.host} +expired +last worked`));

  for (const [url, message] of [
    ['file:///etc/passwd', 'http or https'],
    ['http://127.0.0.1:9/', 'keeps nothing|did not load'],
    ['http://nowhere.invalid/', 'ERR_NAME_NOT_RESOLVED'],
  ])
    expect(await fleet.a.cli('check', url)).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
});
