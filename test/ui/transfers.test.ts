import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../support/server.ts';
import { launchViewer, signedInPage } from '../support/web.ts';
import { inspect, press, sees } from './inspect.ts';

test('H2 U1: Settings imports a file, names what it skips or refuses, and exports', async () => {
  const [server, browser] = await Promise.all([startServer(), launchViewer()]);
  onTestFinished(() => Promise.all([server.close(), browser.close()]));
  const { client } = await server.addUser();
  const { id } = await client.createProfile({ name: 'Work' });
  const page = await signedInPage(browser, client);
  await page.goto(`${server.url}/settings/profiles/${id}`);
  const dialog = page.getByRole('dialog');
  const choose = async (content) => {
    await dialog
      .getByLabel('File')
      .setInputFiles({ name: 'file', mimeType: 'text/plain', buffer: Buffer.from(content) });
    await press(dialog, 'Import');
  };

  await press(page, 'Import');
  await choose('{"encrypted": true}');
  await sees(dialog, 'The export is encrypted');
  await inspect(page, 'import');
  await choose('url;username;password\nhttps://b.test;ada;pw\n;ada;pw');
  await sees(dialog, 'line 3: it has no web address');
  await inspect(page, 'imported');
  await press(dialog, 'Done');

  const line = 'a.test\tFALSE\t/\tFALSE\t0\tsid\t1\n';
  await press(page, 'Import');
  await dialog.getByLabel('Only these sites').fill('a.test');
  await choose(line + line.replace('a.test', 'c.test'));
  await sees(dialog, 'Imported 1 cookie');
  await press(dialog, 'Done');
  await expect
    .poll(() => page.getByRole('list', { name: 'Sites' }).locator('.name').allTextContents())
    .toEqual(['a.test', 'b.test']);

  await press(page, 'Export');
  await dialog.getByLabel('Format').selectOption('cookies.txt');
  const [download] = await Promise.all([page.waitForEvent('download'), press(dialog, 'Export')]);
  expect(download.suggestedFilename()).toBe('Work-cookies.txt');
  expect(await text(await download.createReadStream())).toBe(`# Netscape HTTP Cookie File\n${line}`);
});
