import { describe, expect, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { until } from '../support/orb.ts';
import { expectCookies, goOffline, logOf, openTab, openTabs, problemsOf, settle } from '../support/sign-ins.ts';

const fleet = useFleet();
let sites = 0;

const secret = (pair, more = '') => `${pair}; HttpOnly; Path=/${more}`;
const removal = (name, more = '') => `${name}=; Max-Age=0; Path=/${more}`;
const form = (action, field = '<input type="password" name="password">') =>
  `<form method="post" action="${action}">${field}<button>Weiter</button></form>`;
/** The path of an answer that `query` shapes. */
const pathTo = (path, query) => fleet.site.url('any.test', path, query).replace(/^http:\/\/[^/]+/, '');
const expectBoth = (site, values) => expectCookies(fleet, [fleet.a, fleet.b], site, values);

/** Fills the page's form in and sends it, and returns when the next page has loaded. */
async function submit(page, text = 'correct horse') {
  await page.fill('input:not([type=hidden])', text);
  await Promise.all([page.waitForEvent('load'), page.click('button')]);
}

/** A login through a password form, whose answer sets these cookies. The tab stays open, as a person's would. */
async function logIn(orb, host, set, { path = '/login', action = '/login', field } = {}) {
  const html = form(pathTo(action, { set, to: '/home' }), field);
  await submit(await openTab(orb, fleet.site.url(host, path, { html })));
}

const respond = (orb, host, set, path = '/page') => orb.request(fleet.site.url(host, path, { set }));

/** Both orbs act while offline, and reach the server in this order. */
async function race(...turns) {
  await goOffline(...turns.map(([orb]) => orb));
  for (const [orb, act] of turns) {
    await act(orb);
    await until(async () => (await orb.status()).pending > 0);
  }
  await settle(...turns.map(([orb]) => orb));
}

describe('sibling hosts', () => {
  function siblings() {
    const site = `corp-${++sites}.test`;
    return { site, wiki: `wiki.${site}`, git: `git.${site}`, domain: `; Domain=${site}` };
  }

  async function signedInToBoth() {
    const hosts = siblings();
    await respond(fleet.a, hosts.wiki, secret('wiki_sid=1'), '/login');
    await respond(fleet.a, hosts.git, secret('git_sid=1'), '/login');
    await expectBoth(hosts.site, { wiki_sid: '1', git_sid: '1' });
    return hosts;
  }

  test('M13: each orb rotates the cookie of one host', async () => {
    const { site, wiki, git } = await signedInToBoth();
    await race(
      [fleet.a, (orb) => respond(orb, wiki, secret('wiki_sid=2'))],
      [fleet.b, (orb) => respond(orb, git, secret('git_sid=2'))],
    );
    await expectBoth(site, { wiki_sid: '2', git_sid: '2' });
  });

  test('M13: each orb logs in to one host', async () => {
    const { site, wiki, git } = siblings();
    await race(
      [fleet.a, (orb) => logIn(orb, wiki, secret('wiki_sid=a'))],
      [fleet.b, (orb) => logIn(orb, git, secret('git_sid=b'))],
    );
    await expectBoth(site, { wiki_sid: 'a', git_sid: 'b' });
    expect(await logOf(fleet, site)).not.toContain('lost-conflict');
  });

  test.each(['first', 'last'])("M13: a logout that arrives %s spares the other host's rotation", async (order) => {
    const { site, wiki, git } = await signedInToBoth();
    const turns = [
      [fleet.a, (orb) => respond(orb, wiki, removal('wiki_sid'), '/logout')],
      [fleet.b, (orb) => respond(orb, git, secret('git_sid=2'))],
    ];
    await race(...(order === 'first' ? turns : turns.toReversed()));
    await expectBoth(site, { git_sid: '2' });
  });

  test('M13: the logout of a shared domain cookie beats a session that another host made from it', async () => {
    const { site, wiki, git, domain } = siblings();
    await respond(fleet.a, wiki, secret('sso=1', domain), '/login');
    await expectBoth(site, { sso: '1' });
    await race(
      [fleet.b, (orb) => respond(orb, git, secret('git_sid=from-sso'))],
      [fleet.a, (orb) => respond(orb, wiki, removal('sso', domain), '/logout')],
    );
    await expectBoth(site, {});
  });

  test('M13: two logins that set one domain cookie are never mixed, and the loser is told', async () => {
    const { site, wiki, git, domain } = siblings();
    await race(
      [fleet.a, (orb) => logIn(orb, wiki, [secret('sso=ada', domain), secret('wiki_sid=ada')])],
      [fleet.b, (orb) => logIn(orb, git, [secret('sso=bob', domain), secret('git_sid=bob')])],
    );
    await expectBoth(site, { sso: 'ada', wiki_sid: 'ada' });
    expect(await problemsOf(fleet.b, site)).toMatch(/login.*lost/);
    expect(await logOf(fleet, site)).toContain('lost-conflict');
  });
});

describe('a login and a visitor', () => {
  const newHost = () => `shop-${++sites}.test`;
  const visit = (host, pair) => [fleet.b, (orb) => respond(orb, host, secret(pair))];
  const ODD = { path: '/konto', action: '/x/7', field: '<input type="password" name="p">' };

  test.each(['first', 'last'])('M14: an offline login that arrives %s survives a cart cookie', async (order) => {
    const host = newHost();
    const turns = [[fleet.a, (orb) => logIn(orb, host, secret('sid=ada'))], visit(host, 'cart=1')];
    await race(...(order === 'first' ? turns : turns.toReversed()));
    await expect.poll(() => fleet.b.cookieValues(host)).toMatchObject({ sid: 'ada' });
    await expectBoth(host, await fleet.a.cookieValues(host));
  });

  test("M14: a password field named p, posted to an odd address, beats a visitor's session", async () => {
    const host = newHost();
    await race(visit(host, 'sid=visitor'), [fleet.a, (orb) => logIn(orb, host, secret('sid=ada'), ODD)]);
    await expectBoth(host, { sid: 'ada' });
  });

  test("M14: a login that a script sends beats a visitor's session", async () => {
    const host = newHost();
    const logInByScript = async (orb) => {
      const page = await openTab(orb, fleet.site.url(host, '/', { html: form('', ODD.field) }));
      await page.evaluate(
        (url) =>
          addEventListener('submit', (event) => {
            event.preventDefault();
            fetch(url, { method: 'POST', body: '["ada","x"]' }).then(() => event.target.remove());
          }),
        pathTo('/rpc', { set: secret('sid=ada') }),
      );
      await page.fill('input', 'correct horse');
      await page.click('button');
      await page.waitForSelector('form', { state: 'detached' });
    };
    await race(visit(host, 'sid=visitor'), [fleet.a, logInByScript]);
    await expectBoth(host, { sid: 'ada' });
  });

  test.each(['online', 'offline'])('M14: a login in two steps, %s, keeps the cookie of its first', async (link) => {
    const { a, b } = fleet;
    const host = newHost();
    const code = form(pathTo('/x/9', { to: '/home' }), '<input name="c" autocomplete="one-time-code">');
    const password = form(pathTo('/x/8', { set: secret('sid=ada'), html: code }), ODD.field);
    const late = Promise.withResolvers();
    fleet.site.route(`/late-${host}`, () => late.promise);
    // The visitor's request leaves with no cookie, and is answered between the two steps.
    const visiting = respond(b, host, secret('sid=visitor'), `/late-${host}`);
    await until(() => fleet.site.requests.some(({ path }) => path === `/late-${host}`));
    if (link === 'offline') await goOffline(a);
    const page = await openTab(a, fleet.site.url(host, '/konto', { html: password }));
    await submit(page);
    late.resolve();
    await visiting;
    await settle(b);
    await submit(page, '123456');
    expect(fleet.site.requests.findLast((seen) => seen.host === host && seen.path === '/x/9').cookie).toBe('sid=ada');
    await settle(a, b);
    await expectBoth(host, { sid: 'ada' });
  });

  test.each([
    ['shows the form again', (html) => ({ html })],
    ['redirects to the form', (html) => ({ to: pathTo('/login', { html }) })],
  ])('M14: a wrong password that %s with a new cookie does not beat a login', async (_name, refusal) => {
    const host = newHost();
    const guess = async (orb) => {
      const html = form(pathTo('/login', { set: secret('sid=guess'), ...refusal(form('/login')) }));
      await submit(await openTab(orb, fleet.site.url(host, '/login', { html })), 'wrong');
    };
    await race([fleet.b, guess], [fleet.a, (orb) => logIn(orb, host, secret('sid=ada'))]);
    await expectBoth(host, { sid: 'ada' });
  });

  test("M14: removing a visitor's cookie ends no login that was made meanwhile", async () => {
    const host = newHost();
    await fleet.b.visit(fleet.site.url(host, '/login', { set: secret('session=visitor'), html: form('/login') }));
    await expectBoth(host, { session: 'visitor' });
    await race(
      [fleet.a, (orb) => logIn(orb, host, secret('session=ada'))],
      [fleet.b, (orb) => respond(orb, host, removal('session'))],
    );
    await expectBoth(host, { session: 'ada' });
  });

  test('M14: a login that nothing gives away still syncs, also to an orb that shows the login page', async () => {
    const host = newHost();
    await openTab(fleet.b, fleet.site.url(host, '/login', { set: secret('k=visitor'), html: form('/login') }));
    await expectBoth(host, { k: 'visitor' });
    await openTab(fleet.a, fleet.site.url(host, '/m/4f2a', { set: secret('k=ada'), to: '/home' }));
    await expectBoth(host, { k: 'ada' });
  });

  test.each(['a', 'b'])('M14: two orbs open a form that is bound to a cookie, and %s submits it', async (name) => {
    const host = newHost();
    const together = Promise.withResolvers();
    let opened = 0;
    fleet.site.route('/realms/main', async (_request, response) => {
      const id = ++opened;
      if (id === 2) together.resolve();
      await together.promise;
      response.writeHead(200, { 'content-type': 'text/html', 'set-cookie': secret(`AUTH_SESSION_ID=${id}`) });
      response.end(form(`/realms/main/authenticate?id=${id}`));
    });
    fleet.site.route('/realms/main/authenticate', ({ cookie, url }, response) => {
      if (cookie !== `AUTH_SESSION_ID=${url.searchParams.get('id')}`) return response.writeHead(400).end('Lost');
      return response.writeHead(302, { location: '/home', 'set-cookie': secret('KEYCLOAK_IDENTITY=ada') }).end();
    });
    const [a, b] = await openTabs([fleet.a, fleet.b], fleet.site.url(host, '/realms/main'));
    await until(async () => (await fleet.values(host)).AUTH_SESSION_ID);
    await settle(fleet.a, fleet.b);
    const page = { a, b }[name];
    const id = (await page.getAttribute('form', 'action')).at(-1);
    await submit(page);
    expect(page.url()).toMatch(/\/home$/);
    await expectBoth(host, { AUTH_SESSION_ID: id, KEYCLOAK_IDENTITY: 'ada' });
  });
});

describe('a password form that is no login', () => {
  async function changingPassword() {
    const host = `account-${++sites}.test`;
    await logIn(fleet.a, host, secret('sid=1'));
    await expectBoth(host, { sid: '1' });
    const page = await openTab(fleet.b, fleet.site.url(host, '/settings', { html: form('/settings') }));
    await page.fill('input', 'half typed');
    await settle(fleet.a, fleet.b);
    return host;
  }

  test('M14: holds back neither a rotation nor a sign-out from another orb', async () => {
    const host = await changingPassword();
    await respond(fleet.a, host, secret('sid=2'));
    await expectBoth(host, { sid: '2' });
    await respond(fleet.a, host, removal('sid'), '/logout');
    await expectBoth(host, {});
  });
});

test('L11: a flash cookie stays in the orb that got it, and showing it signs nobody out', async () => {
  const { a, b } = fleet;
  const host = `forge-${++sites}.test`;
  const flashes = (text) => ({ gitea_flash: text, macaron_flash: text, messages: text, _flash: text });
  const setting = (text) => Object.entries(flashes(text)).map((pair) => secret(pair.join('=')));
  await respond(a, host, secret('sid=ada'), '/login');
  await respond(a, host, [...setting('by-a'), 'a=1']);
  await expect.poll(() => b.cookieValues(host)).toEqual({ sid: 'ada', a: '1' });
  await respond(b, host, [...setting('by-b'), 'b=1']);
  const shared = { sid: 'ada', a: '1', b: '1' };
  await expect.poll(() => a.cookieValues(host)).toEqual({ ...shared, ...flashes('by-a') });
  await respond(a, host, [...Object.keys(flashes()).map((name) => removal(name)), 'a=2']);
  await expect.poll(() => b.cookieValues(host)).toEqual({ ...shared, a: '2', ...flashes('by-b') });
  expect(await fleet.values(host)).toEqual({ ...shared, a: '2' });
});
