import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { attach, run } from '../../agent/chrome/cdp.ts';
import { expired, readCookies, writeCookies } from '../../agent/chrome/cookie-jar.ts';
import { loadExtension, Watcher } from '../../agent/chrome/watcher.ts';
import { startBareChrome } from '../bench/bare-chrome.ts';
import { cookie } from '../simulation/fake-chrome.ts';
import { until } from '../support/orb.ts';
import { startSite } from '../support/site.ts';

// What the agent takes for granted of Chrome, so that a new release says which of it no longer holds. What it assumes
// of Chrome's folder is checked by the tests of local storage, crashes and saves.

let chrome;
let site;
let watcher;
let tab;
const reports = [];

/** The reports that some work causes, in short. */
async function reportsOf(work) {
  reports.length = 0;
  await work();
  await watcher.catchUp();
  // The tab's reports of its own load come on a timer.
  return reports
    .filter(({ type }) => type !== 'page')
    .map(({ type, change }) => (change ? `${change.removed ? `-${change.cause} ` : ''}${change.cookie.name}` : type));
}

beforeAll(async () => {
  [chrome, site] = await Promise.all([startBareChrome(), startSite()]);
  watcher = await Watcher.open(
    chrome.cdp,
    await loadExtension(chrome.cdp, join(chrome.folder, 'extension')),
    (report) => reports.push(report),
  );
  tab = await attach(
    chrome.cdp,
    (await chrome.cdp.send('Target.createTarget', { url: site.url('app.test') })).targetId,
  );
  await until(() => run(tab, () => !!window.storageEvents).catch(() => false));
});
afterAll(() => Promise.all([chrome.close(), site.close()]));

test('an overwrite is a removal and an addition, even of the same value; deleting what is absent is silent', async () => {
  const write = (item) => reportsOf(() => writeCookies(chrome.cdp, [item]));
  const sid = cookie('sid', '1');
  expect([await write(sid), await write(sid)]).toEqual([['sid'], ['-overwrite sid', 'sid']]);
  expect([await write(expired(sid)), await write(expired(sid))]).toEqual([['-expired_overwrite sid'], []]);
});

test('a response is reported before its cookies, and they before the word that they are stored', async () => {
  const url = site.url('app.test', '/', { set: ['one=1', 'two=2'] });
  const load = () =>
    run(tab, (url) => fetch(url).then(() => {}), url).then(() =>
      expect.poll(() => reports.map(({ type }) => type)).toContain('stored'),
    );
  expect(await reportsOf(load)).toEqual(['response', 'one', 'two', 'stored']);
});

test('L5: one invalid cookie fails its batch, and SameSite=None without Secure is dropped without a word', async () => {
  const cookies = [
    cookie('good', '1'),
    cookie('__Host-bad', '1', { path: '/x' }),
    cookie('dropped', '1', { sameSite: 'None' }),
  ];
  await expect(chrome.cdp.send('Storage.setCookies', { cookies })).rejects.toThrow();
  await writeCookies(chrome.cdp, cookies);
  expect(
    (await readCookies(chrome.cdp)).map(({ name }) => name).filter((name) => /good|bad|dropped/.test(name)),
  ).toEqual(['good']);
});

test('L7: our flags do not mark the browser as automated', async () => {
  expect(await run(tab, () => navigator.webdriver)).toBe(false);
});
