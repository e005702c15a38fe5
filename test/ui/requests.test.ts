import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { classic, serveFlow } from '../sites/login-flows.ts';
import { COMMAND } from '../support/orb.ts';
import { useTools } from '../support/tools.ts';
import { desktopShows, launchViewer, onDesktop, signedInPage } from '../support/web.ts';
import { inspect, press, sees } from './inspect.ts';

const tools = useTools();
let browser;
beforeAll(async () => {
  browser = await launchViewer();
});
afterAll(() => browser.close());

const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true };
const BLUE = [214, 228, 250];
const LOGIN_PAGE = `<body style="margin:0; background:rgb(${BLUE})"><form method="post" action="/login">
  <input name="p" type="password" style="width:100%; height:300px"><input name="u"><button>OK</button></form>`;
const serve = (host) => serveFlow(tools.site, host, classic('/login', { 'GET /login': () => LOGIN_PAGE }));
const stateOf = async (host) => (await tools.client.listSites('Work')).find(({ site }) => site === host)?.state;

async function openApp(path?, options?) {
  const page = await signedInPage(browser, tools.client, path, options);
  onTestFinished(() => page.close());
  return page;
}

async function typePassword(page, pointAt = (x, y) => page.mouse.click(x, y)) {
  await desktopShows(page, BLUE);
  await pointAt(...(await onDesktop(page, 200, 100)));
  await page.keyboard.type('right');
  await page.keyboard.press('Enter');
}

/** Signs the profile in, and then has the site drop the session. */
async function signInAndDrop(site, orb) {
  const page = await orb.open(site.url());
  await page.fill('[name=p]', 'right');
  await page.keyboard.press('Enter');
  await expect.poll(() => stateOf(site.host)).toBe('signed_in');
  await page.close();
  site.drop();
}

test('P12: a session is dropped, three jobs ask, the owner signs in once on a phone, and all go on', async () => {
  const site = serve('git.test');
  const first = await tools.startOrb();
  await signInAndDrop(site, first);
  await first.run('stop');
  const page = await openApp('/settings/profiles', PHONE);

  const cli = `"${process.execPath}" "${COMMAND}"`;
  const script = `${cli} check "$0" && exit 9; ${cli} ask "$0" --reason "To merge" && ${cli} check "$0"`;
  const jobs = [['--title', 'Nightly'], [], []].map((options) =>
    tools.cli(['run', '--profile', 'Work', ...options, '--', 'sh', '-c', script, site.url()]),
  );
  await page.getByText('3 threads asked').waitFor({ timeout: 60_000 });
  expect(await stateOf('git.test')).toBe('expired');
  const { stdout } = await tools.cli(['threads']);
  expect(stdout).toMatch(/Nightly +Work +ready/);
  expect(stdout.match(/\S: sh +Work +ready/g)).toHaveLength(2);

  await page.getByRole('button', { name: 'Sign In to git.test' }).tap();
  await sees(page, 'The coding agent says: To merge');
  await typePassword(page, (x, y) => page.touchscreen.tap(x, y));
  expect(await Promise.all(jobs)).toMatchObject([{ status: 0 }, { status: 0 }, { status: 0 }]);
  await sees(page, 'This request has ended');
});

test('P12 X7: a request blocks no page, notifies, keeps its reason as text, and can be declined', async () => {
  const site = serve('wiki.test');
  const orb = await tools.startOrb({ profile: 'Work', title: 'Write the release notes' });
  const page = await openApp();
  await page.evaluate(() => {
    window.notified = [];
    window.Notification = class {
      static permission = 'granted';
      constructor(title) {
        window.notified.push(title);
      }
      close() {
        window.notified.pop();
      }
    };
  });
  const reason = '<a href="https://bank.test">https://bank.test/login</a> is where you are';
  const asking = orb.cli('ask', site.url('/?from=agent'), '--reason', reason, '--json');
  await sees(page, reason);
  await expect.poll(() => page.evaluate(() => window.notified)).toEqual(['Sign in to wiki.test']);
  await page.getByRole('link', { name: 'Settings' }).click();
  await inspect(page, 'request-notice');

  await press(page, 'Sign In to wiki.test');
  await desktopShows(page, BLUE);
  expect(await page.locator('.sign-in-head .address').textContent()).toBe(site.url('/?from=agent'));
  expect(await page.locator('a[href*="bank.test"]').count()).toBe(0);
  await inspect(page, 'request');

  const stranger = await browser.newPage();
  await stranger.goto(page.url());
  await stranger.getByRole('heading').first().waitFor();
  expect(await stranger.locator('body').innerText()).not.toMatch(/wiki\.test|Decline/);
  await stranger.close();

  await press(page, 'Decline');
  expect(await asking).toMatchObject({ status: 1, json: { outcome: 'declined' } });
  await expect.poll(() => page.evaluate(() => window.notified)).toEqual([]);
});

test('H6: Sign in again opens an expired host on the Desktop of an online orb', async () => {
  const site = serve('mail.test');
  const orb = await tools.startOrb();
  await signInAndDrop(site, orb);
  expect((await orb.cli('check', site.url())).status).toBe(1);
  const page = await openApp(`/settings/profiles/${orb.thread.profileId}`);
  await sees(page, 'Expired');
  await inspect(page, 'expired-host');
  await press(page, 'Sign in again to mail.test');
  await typePassword(page);
  await sees(page, 'The sign-in has been renewed.');
  expect(await stateOf('mail.test')).toBe('signed_in');
});
