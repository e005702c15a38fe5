import { randomInt } from 'node:crypto';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { attach, connect, evaluate } from '../../agent/chrome/cdp.ts';
import { useFleet } from '../support/fleet.ts';
import { desktopShows, launchViewer, onDesktop, signedInPage } from '../support/web.ts';
import { Peer } from '../support/wire-orb.ts';
import { inspect, pick, press, sees } from './inspect.ts';

// Nothing is attached to orb A but the Desktop: Playwright would dismiss its dialogs.
const fleet = useFleet();
let browser, page;

const [BLUE, AMBER, GREEN, PLUM] = [
  [214, 228, 250],
  [252, 232, 190],
  [205, 240, 216],
  [235, 205, 240],
];
const html = (colour, title, body) => `<title>${title}</title><style>
  body { margin: 0; background: rgb(${colour}); font: 20px system-ui } h1 { margin: 0; padding: 60px 100px }
  input, button { position: absolute; left: 100px; box-sizing: border-box; width: 300px; height: 44px; font: inherit }
</style><h1>${title}</h1>${body}`;

beforeAll(async () => {
  browser = await launchViewer();
  page = await signedInPage(browser, fleet.client, `/threads/${fleet.a.thread.id}/desktop`);
});
afterAll(() => browser.close());

const click = async (x, y, on = page) => on.mouse.click(...(await onDesktop(on, x, y)));
async function visit(url, colour) {
  await page.getByLabel('Address').fill(url);
  await page.keyboard.press('Enter');
  await desktopShows(page, colour);
}
const tabTitles = () => page.getByRole('list', { name: 'Tabs' }).getByRole('listitem').allInnerTexts();

test('U4 U5: a person signs in with a password and a one-time code, and another orb is signed in', async () => {
  const { site } = fleet;
  const [password, code] = ['Tr0ub4dor &é3', String(randomInt(100_000, 999_999))];
  const answer = (response, body, headers = {}) =>
    response.writeHead(200, { 'content-type': 'text/html; charset=utf-8', ...headers }).end(body);
  const form = (action, fields) =>
    `<form method=post action=${action}>${fields}<button style="top:340px">Continue</button></form>`;
  site.route('/login', (_request, response) => {
    const fields =
      '<input name=user placeholder=Email style="top:200px"><input name=password type=password placeholder=Password style="top:270px">';
    answer(response, html(BLUE, 'Sign in to Acme', form('/password', fields)));
  });
  site.route('/password', ({ body }, response) => {
    if (body !== String(new URLSearchParams({ user: 'ada@acme.test', password }))) return;
    answer(response, html(AMBER, 'Your one-time code', form('/code', '<input name=code style="top:200px">')));
  });
  site.route('/code', ({ body }, response) => {
    if (body === `code=${code}`)
      answer(response, html(GREEN, 'Welcome', ''), { 'set-cookie': 'auth_token=ada; HttpOnly' });
  });

  await visit(site.url('acme.test', '/login'), BLUE);
  await click(200, 220);
  await page.keyboard.type('ada@acme.testx');
  for (const key of ['Backspace', 'Tab']) await page.keyboard.press(key);
  await page.keyboard.type(password);
  await page.keyboard.press('Enter');
  await desktopShows(page, AMBER);

  await page.context().grantPermissions(['clipboard-write']);
  await page.evaluate((code) => navigator.clipboard.writeText(code), code);
  await click(200, 220);
  await page.keyboard.press('Control+V');
  await click(200, 360);
  await desktopShows(page, GREEN);
  await expect.poll(() => fleet.b.cookieValues('acme.test')).toEqual({ auth_token: 'ada' });

  await fleet.client.createProfile({ name: 'Personal' });
  await press(page, 'Back');
  await visit(site.url('acme.test', '/login'), BLUE);
  await page.getByRole('button', { name: 'Profile: Work, signed in to 1 site' }).click();
  const entries = () =>
    page
      .locator('[role^=menuitem]')
      .allTextContents()
      .then((texts) => texts.map((text) => text.trim()));
  await expect
    .poll(entries)
    .toEqual([
      'Work signed in to 1 site',
      'Personal not signed in anywhere',
      'New Profile',
      'No Profile',
      'Allow in Multiplayer',
    ]);
  await inspect(page, 'desktop');
  await page.getByRole('menuitemcheckbox', { name: 'Allow in Multiplayer' }).click();
  await expect.poll(async () => (await fleet.client.getProfile('Work')).allowMultiplayer).toBe(true);
});

test('U4 X7: popups, dialogs, tabs, scrolling and history work, and a title stays text', async () => {
  const { site } = fleet;
  const pageAt = (colour, title, body) => site.url('app.test', '/', { html: html(colour, title, body) });
  const popup = pageAt(PLUM, 'Popup', '<button style="top:200px" onclick="window.close()">Allow</button>');
  const paint = (colour) => `document.body.style.background = 'rgb(${colour})'`;
  const first = pageAt(
    BLUE,
    '&lt;img src=x&gt;',
    `<button style="top:200px" onclick="window.open('${popup}', '', 'width=600,height=500')">Open</button>
    <button style="top:270px" onclick="if (prompt('Your <b>name</b>?') === 'Ada') ${paint(GREEN)}">Ask</button>
    <div style="height:3000px"></div><script>onscroll = () => ${paint(AMBER)}</script>`,
  );
  await visit(pageAt(PLUM, 'Before', ''), PLUM);
  await visit(first, BLUE);
  await expect.poll(tabTitles).toEqual(['<img src=x>']);

  await click(200, 220);
  await desktopShows(page, PLUM);
  await expect.poll(tabTitles).toEqual(['<img src=x>', 'Popup']);
  await click(200, 220);
  await desktopShows(page, BLUE);

  await click(200, 290);
  await sees(page.getByRole('alertdialog'), 'Your <b>name</b>?');
  await inspect(page, 'desktop-dialog');
  await page.getByLabel('Answer').fill('Ada');
  await press(page, 'OK');
  await desktopShows(page, GREEN);
  await page.mouse.move(...(await onDesktop(page, 600, 400)));
  await page.mouse.wheel(0, 300);
  await desktopShows(page, AMBER);

  await press(page, 'Open a tab');
  await expect.poll(tabTitles).toEqual(['<img src=x>', 'New tab']);
  await press(page, '<img src=x>');
  await desktopShows(page, AMBER);
  await press(page, 'Close New tab');
  await expect.poll(tabTitles).toEqual(['<img src=x>']);
  await press(page, 'Back');
  await desktopShows(page, PLUM);

  await click(600, 400);
  await page.keyboard.press('F6');
  await page.keyboard.type('chrome://password-manager');
  await page.keyboard.press('Enter');
  await sees(page, 'Only web addresses open here');
});

test('U4: a viewer who comes back to a page that shows a dialog can go on', async () => {
  const body = `<button style="top:200px" onclick="alert('Stuck?')">Alert</button>`;
  await visit(fleet.site.url('app.test', '/', { html: html(AMBER, 'Alert', body) }), AMBER);
  await click(200, 220);
  await sees(page.getByRole('alertdialog'), 'Stuck?');
  await page.reload();
  await visit(fleet.site.url('app.test', '/', { html: html(GREEN, 'Free', '') }), GREEN);
});

test('a viewer that draws nothing gets no more frames, and the orb opens no file for one', async () => {
  const spinning = html(
    BLUE,
    'Busy',
    '<script>setInterval(() => { document.querySelector("h1").textContent = Math.random() })</script>',
  );
  await visit(fleet.site.url('app.test', '/', { html: spinning }), BLUE);
  const viewer = new Peer(`${fleet.server.url}/v1/threads/${fleet.a.thread.id}/desktop`, {
    authorization: `Bearer ${fleet.token}`,
  });
  const framesOf = (peer) => peer.inbox.filter(({ type }) => type === 'binary').length;
  const eager = new Peer(viewer.socket.url, { authorization: `Bearer ${fleet.token}` });
  eager.socket.on('message', () => eager.send({ type: 'seen' }));
  await viewer.until(() => framesOf(viewer) > 0);
  eager.inbox.length = 0;
  await eager.until(() => framesOf(eager) >= 40);
  expect(framesOf(viewer)).toBeLessThan(framesOf(eager) / 2);
  await eager.close();

  viewer.send({ type: 'navigate', url: `file://${fleet.a.home.identity}` });
  await viewer.closed;
  await expect.poll(tabTitles).toEqual(['Busy']);
  await visit(fleet.site.url('app.test', '/', { html: html(GREEN, 'Calm', '') }), GREEN);
});

test("X1: the Desktop does not show another orb's DevTools address, typed or not, but a local server's /json", async () => {
  const { a, b, site } = fleet;
  await b.open(site.url('app.test', '/', { html: '<title>Private tab</title>' }));
  const list = `${b.cdpUrl}/json/list`;
  const cdp = await connect((await (await fetch(`${a.cdpUrl}/json/version`)).json()).webSocketDebuggerUrl);
  onTestFinished(() => cdp.dispose());
  const { targetInfos } = await cdp.send('Target.getTargets', { filter: [{ type: 'page' }] });
  const tab = await attach(cdp, targetInfos[0].targetId);
  const text = () => evaluate(tab, 'document.body.innerText').catch(() => '');
  site.route('/json/own', (_request, response) =>
    response.setHeader('content-type', 'text/html').end(html(GREEN, 'Own', '')),
  );
  site.route('/away', (_request, response) => response.writeHead(302, { location: list }).end());
  const own = site.url('localhost', '/json/own');

  for (const url of [list, list.replace('127.0.0.1', 'localhost'), site.url('app.test', '/away')]) {
    await page.getByLabel('Address').fill(url);
    await page.keyboard.press('Enter');
    await expect.poll(text).toContain('the Desktop does not open');
    await visit(own, GREEN);
  }

  await page.getByRole('link', { name: 'Overview' }).click();
  await expect.poll(() => tab.send('Page.navigate', { url: list }).then(text)).toContain('Private tab');
  await page.getByRole('link', { name: 'Desktop', exact: true }).click();
  await expect.poll(text).toContain('the Desktop does not open');
  await expect.poll(() => page.getByLabel('Address').inputValue()).toContain('/json/list');
  await visit(own, GREEN);
});

test('a host can embed a desktop link, which ends when the profile changes; the owner sees the new Chrome', async () => {
  const { url } = await fleet.client.desktopLink(fleet.a.thread.id);
  const guest = await browser.newPage();
  onTestFinished(() => guest.close());
  await guest.goto(fleet.site.url('host.test', '/', { html: `<iframe src="${url}" width=1200 height=700></iframe>` }));
  const frame = guest.frames()[1];
  await desktopShows(frame, GREEN);

  await pick(page, 'Profile: Work', 'No Profile');
  await sees(frame, "This link ended when the thread's profile changed");
  await expect.poll(tabTitles).toEqual(['New tab']);
  await guest.goto(url);
  await sees(guest, 'This link ended');
  await inspect(guest, 'desktop-link-ended');

  await fleet.a.run('stop');
  await sees(page, 'The orb is offline');
  await inspect(page, 'desktop-offline');
});
