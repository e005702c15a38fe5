import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { attach, connect, evaluate } from '../../agent/chrome/cdp.ts';
import { useFleet } from '../support/fleet.ts';
import { desktopShows, launchViewer, onDesktop, signedInPage } from '../support/web.ts';
import { inspect, press, sees } from './inspect.ts';

const fleet = useFleet(['a']);
let browser, cdp;
beforeAll(async () => {
  browser = await launchViewer();
  cdp = await connect((await (await fetch(`${fleet.a.cdpUrl}/json/version`)).json()).webSocketDebuggerUrl);
});
afterAll(() => {
  cdp.dispose();
  return browser.close();
});

const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true };
const COLOURS = [
  [214, 228, 250],
  [252, 232, 190],
];
let visits = 0;

const openDesktop = (options?) => signedInPage(browser, fleet.client, `/threads/${fleet.a.thread.id}/desktop`, options);
const tabs = async () => (await cdp.send('Target.getTargets', { filter: [{ type: 'page' }] })).targetInfos;
const expectTitle = (title) => expect.poll(async () => (await tabs()).map((tab) => tab.title)).toContain(title);

async function go(page, url) {
  await page.getByLabel('Address').fill(url);
  await page.keyboard.press('Enter');
}

/** Shows `body` in a frame of another site. Its `say(text)` sets the tab's title. Controls are 40 px high, from the top. */
async function showInFrame(page, body) {
  const colour = COLOURS[++visits % 2];
  const style = `<style>body { margin: 0; background: rgb(${colour}) } input, select { display: block; box-sizing: border-box; width: 200px; height: 40px }</style>`;
  const inner = fleet.site.url('id.test', '/', {
    html: `<meta charset="utf-8">${style}${body}<script>say = (text) => top.postMessage(text, '*'); onload = () => requestAnimationFrame(() => say('Ready ${visits}'))</script>`,
  });
  const html = `<body style="margin:0"><script>onmessage = ({ data }) => document.title = data</script>
    <iframe src="${inner}" style="position:fixed; width:100%; height:100%; border:0"></iframe>`;
  await go(page, fleet.site.url('app.test', '/', { html }));
  await expectTitle(`Ready ${visits}`);
  await desktopShows(page, colour);
}

describe.each([
  ['mouse', undefined],
  ['touch', PHONE],
])('U4, by %s and in a frame of another site', (name, options) => {
  let page;
  const choose = (target) => (options ? target.tap() : target.click());
  async function point(x, y) {
    await page.locator('canvas').evaluate((canvas) => canvas.scrollIntoView({ block: 'center' }));
    const at = await onDesktop(page, x, y);
    await (options ? page.touchscreen.tap(...at) : page.mouse.click(...at));
  }
  beforeAll(async () => {
    page = await openDesktop(options);
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    return () => page.close();
  });

  test('a list and a date are chosen, and an option stays text', async () => {
    await showInFrame(
      page,
      `<select onchange="say('Chose ' + value)"><option>Chile<option disabled>Mars<option value="pe">&lt;b&gt;Peru</select>
      <input type="date" onchange="say(value)">`,
    );
    await point(100, 20);
    await expect.poll(() => page.getByRole('option').allInnerTexts()).toEqual(['Chile', 'Mars', '<b>Peru']);
    await inspect(page, `desktop-list-${name}`);
    await choose(page.getByRole('option', { name: 'Peru' }));
    await expectTitle('Chose pe');
    await page.getByRole('listbox').waitFor({ state: 'detached' });

    await point(188, 60);
    await page.getByLabel('Value', { exact: true }).fill('1990-02-03');
    await choose(page.getByRole('button', { name: 'OK', exact: true }));
    await expectTitle('1990-02-03');
  });

  test('a pasted code reaches the paste handler, and copied text reaches the clipboard', async () => {
    await showInFrame(
      page,
      `<input maxlength="1" onpaste="event.preventDefault(); say('Code ' + event.clipboardData.getData('text'))">
      <input value="recovery" onclick="select(); say('Selected')" oninput="say('Now ' + value)">`,
    );
    const use = (button, keys) =>
      options ? choose(page.getByRole('button', { name: button, exact: true })) : page.keyboard.press(keys);
    await page.evaluate(() => navigator.clipboard.writeText('493817'));
    await point(100, 20);
    await use('Paste', 'Control+V');
    await expectTitle('Code 493817');

    await point(150, 60);
    await expectTitle('Selected');
    await use('Copy', 'Control+X');
    await expect.poll(() => page.evaluate(() => navigator.clipboard.readText())).toBe('recovery');
    await use('Paste', 'Control+V');
    await expectTitle('Now recovery');
  });

  test("every ASCII sign, an input method's word and a phone's Backspace reach a password field", async () => {
    await showInFrame(page, `<input type="password" oninput="say(encodeURIComponent(value))">`);
    await point(100, 20);
    const signs = String.fromCharCode(...Array.from({ length: 95 }, (_, at) => 32 + at));
    await page.keyboard.type(signs);
    const keyboard = await page.context().newCDPSession(page);
    for (const [partial, text] of [
      ['´', 'é'],
      ['にほ', '日本x'],
    ]) {
      await keyboard.send('Input.imeSetComposition', { text: partial, selectionStart: 1, selectionEnd: 1 });
      await keyboard.send('Input.insertText', { text });
    }
    // A phone's keyboard deletes with no key event.
    await page.evaluate(() => document.execCommand('delete'));
    await expectTitle(encodeURIComponent(`${signs}é日本`));
  });

  test('HTTP authentication asks again after a wrong password, and its realm stays text', async () => {
    const host = `${name}.test`;
    fleet.site.host(host, ({ headers }, response) => {
      const isIn = headers.authorization === `Basic ${btoa('ada:right')}`;
      response.writeHead(isIn ? 200 : 401, {
        'www-authenticate': 'Basic realm="<i>Staff"',
        'content-type': 'text/html',
      });
      response.end(isIn ? `<title>Inside ${name}</title>` : '');
    });
    await go(page, fleet.site.url(host));
    await sees(page.getByRole('alertdialog'), '<i>Staff');
    await inspect(page, `desktop-auth-${name}`);
    for (const password of ['wrong', 'right']) {
      await expect.poll(() => page.getByLabel('Password').inputValue()).toBe('');
      await page.getByLabel('User name').fill('ada');
      await page.getByLabel('Password').fill(password);
      await choose(page.getByRole('button', { name: 'Sign In' }));
    }
    await expectTitle(`Inside ${name}`);
  });
});

test('U4: a phone gets the page at its own width, which is put back when it leaves', async () => {
  const tab = await attach(cdp, (await tabs())[0].targetId);
  const width = () => evaluate(tab, 'innerWidth');
  await expect.poll(width).toBeGreaterThan(1000);
  const page = await openDesktop(PHONE);
  await expect.poll(width).toBeLessThan(390);
  await expect.poll(() => page.locator('canvas').evaluate((canvas) => canvas.width - canvas.clientWidth)).toBe(0);
  await page.close();
  await expect.poll(width).toBeGreaterThan(1000);
});

test('U4: a slow address can be stopped, words are refused, and F5, Alt+Left and Escape work', async () => {
  const page = await openDesktop();
  onTestFinished(() => page.close());
  await showInFrame(page, '');
  await showInFrame(page, `<input onclick="say(confirm('Sure?') ? 'Yes' : 'No')">`);
  await page.mouse.click(...(await onDesktop(page, 100, 20)));
  await sees(page.getByRole('alertdialog'), 'Sure?');
  await page.keyboard.press('Escape');
  await expectTitle('No');
  await page.keyboard.press('F5');
  await expectTitle(`Ready ${visits}`);
  await page.keyboard.press('Alt+ArrowLeft');
  await desktopShows(page, COLOURS[(visits - 1) % 2]);

  fleet.site.host('slow.test', () => true);
  await go(page, fleet.site.url('slow.test'));
  await page.getByRole('button', { name: 'Stop' }).waitFor();
  expect(await page.getByLabel('Address').inputValue()).toContain('slow.test');
  await press(page, 'Stop');
  await expect.poll(() => page.getByLabel('Address').inputValue()).toContain('app.test');
  await go(page, 'two words');
  await sees(page, 'Only web addresses open here');
});

test('U8: the Desktop marks a tab outside the profile, a crashed tab, and an orb that does not answer', async () => {
  const page = await openDesktop();
  onTestFinished(() => page.close());
  const { browserContextId } = await cdp.send('Target.createBrowserContext');
  const url = fleet.site.url('app.test', '/', { html: '<title>Apart</title>' });
  const { targetId } = await cdp.send('Target.createTarget', { url, browserContextId });
  await press(page, 'Apart');
  await sees(page, 'outside the profile');
  await inspect(page, 'desktop-outside');

  (await attach(cdp, targetId)).send('Page.crash').catch(() => {});
  await sees(page, 'This tab has crashed');
  await press(page, 'Reload');
  await page.getByText('This tab has crashed').waitFor({ state: 'detached' });

  fleet.server.process.kill('SIGSTOP');
  await sees(page, 'The orb is not answering').finally(() => fleet.server.process.kill('SIGCONT'));
  await sees(page, 'outside the profile');
});
