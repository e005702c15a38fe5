import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addPassword, MANAGER, passwordsOf } from '../support/password-manager.ts';
import { problemsOf, restart, useSavingFleet } from '../support/saving-fleet.ts';

const newWorld = useSavingFleet();

const FORM = '<form method="post"><input name="user"><input name="pass" type="password"><button>Go</button></form>';

test("S2 a password from Chrome's own manager is filled into the login form in a new orb", async () => {
  const { startOrb, url } = await newWorld();
  const a = await startOrb();
  await addPassword(a, url('login.test'), 'zoë', 'pässwörd 🔑', 'a note');
  await a.run('save');

  const b = await startOrb();
  const page = await b.open(url('login.test', '/', { html: FORM }));
  // Chrome shows a page the filled values only after a gesture.
  const filled = async () => {
    await page.mouse.click(300, 300);
    return [await page.inputValue('[name=user]'), await page.inputValue('[name=pass]')];
  };
  await expect.poll(filled).toEqual(['zoë', 'pässwörd 🔑']);
  await expect.poll(() => passwordsOf(b)).toEqual(['zoë pässwörd 🔑 a note']);
});

test('S5 passwords merge one by one: both are kept, the first wins on the same one, and a deleted one stays deleted', async () => {
  const { startOrb, url } = await newWorld();
  const a = await startOrb();
  await addPassword(a, url('a.test'), 'old', '0');
  await a.run('save');
  const b = await startOrb();

  await a.visit(MANAGER, async () => {
    const [{ id }] = await chrome.passwordsPrivate.getSavedPasswordList();
    await chrome.passwordsPrivate.removeCredential(id, 'DEVICE');
  });
  for (const [orb, name] of [
    [a, 'a'],
    [b, 'b'],
  ]) {
    for (const username of [name, 'both']) await addPassword(orb, url('a.test'), username, `by-${name}`);
    await orb.run('save');
  }
  expect(await problemsOf(b)).toEqual(['lost a.test']);
  for (const orb of [b, a]) {
    await restart(orb);
    await expect.poll(() => passwordsOf(orb)).toEqual(['a by-a', 'b by-b', 'both by-a']);
  }
});

test("S2 S5 bookmarks and permissions merge, and a bookmark outlives its folder's deletion elsewhere", async () => {
  const { startOrb, url } = await newWorld();
  const withBookmarks = (orb, script) => orb.visit('chrome://bookmarks', script);
  const allow = async (orb, host) => {
    const page = await orb.open('chrome://settings/content');
    await page.evaluate((origin) => chrome.send('setOriginPermissions', [origin, 'notifications', 'allow']), url(host));
    await expect.poll(() => permission(orb, host)).toBe('granted');
    await page.close();
  };
  const permission = (orb, host) => orb.visit(url(host), () => Notification.permission);

  const a = await startOrb();
  await withBookmarks(a, async () => {
    const { id } = await chrome.bookmarks.create({ parentId: '1', title: 'Folder' });
    await chrome.bookmarks.create({ parentId: id, title: 'Deleted', url: 'https://gone.test/' });
    await chrome.bookmarks.create({ parentId: '1', title: 'Never', url: 'https://ampcode.com/' });
  });
  await restart(a);
  const b = await startOrb();
  await withBookmarks(a, async () => {
    await chrome.bookmarks.removeTree((await chrome.bookmarks.search({ title: 'Folder' }))[0].id);
    await chrome.bookmarks.create({ parentId: '1', title: 'By A', url: 'https://a.test/' });
  });
  await withBookmarks(b, async () => {
    const [{ id }] = await chrome.bookmarks.search({ title: 'Folder' });
    await chrome.bookmarks.create({ parentId: id, title: 'By B', url: 'https://b.test/' });
  });
  await Promise.all([allow(a, 'a.test'), allow(b, 'b.test')]);
  await a.run('stop');
  await b.run('stop');
  // L5: Chrome would start afresh on such files, which must not count as deleting what they held.
  for (const name of ['Bookmarks', 'Preferences', 'Login Data'])
    writeFileSync(join(b.home.chrome, 'Default', name), 'torn '.repeat(999));
  await b.start();

  const titles = () =>
    chrome.bookmarks
      .getTree()
      .then(([{ children }]) => children.map((root) => [root.id, ...root.children.map(({ title }) => title)]));
  expect(await withBookmarks(b, titles)).toEqual([
    ['1', 'By A'],
    ['2', 'By B'],
  ]);
  expect(await Promise.all(['a.test', 'b.test', 'c.test'].map((host) => permission(b, host)))).toEqual([
    'granted',
    'granted',
    'default',
  ]);
});
