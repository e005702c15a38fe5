import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { startServer } from '../support/server.ts';
import { launchViewer, signedInPage } from '../support/web.ts';
import { cookie, orbOn, WireOrb } from '../support/wire-orb.ts';
import { inspect, pick, press, sees } from './inspect.ts';

let server, browser, user, client, page, faults;

beforeAll(async () => {
  [server, browser] = await Promise.all([startServer(), launchViewer()]);
});
afterAll(() => Promise.all([server.close(), browser.close()]));
beforeEach(async () => {
  user = await server.addUser();
  ({ client } = user);
  page = await signedInPage(browser, client);
  faults = [];
  page.on('pageerror', (error) => faults.push(error));
  page.on('console', (line) => /Content Security Policy/.test(line.text()) && faults.push(line.text()));
});
afterEach(async () => {
  await page.close();
  expect(faults).toEqual([]);
});

const dialog = () => page.getByRole('dialog');
const toggle = (name, checked) => page.getByRole('switch', { name, checked });
const openSettings = () => page.getByRole('link', { name: 'Settings' }).click();

test('X7: a link signs in once, by a POST, and signing out ends the session', async () => {
  const link = (await server.command(['user', 'link', user.name])).stdout.trim();
  expect((await fetch(link)).status).toBe(200);
  const [first, second] = [await browser.newPage(), await browser.newPage()];
  await first.goto(link);
  await sees(first, 'No threads yet');
  expect(first.url()).toBe(`${server.url}/`);
  await inspect(first, 'threads-empty');

  await second.goto(link);
  await sees(second, 'has expired or was already used');
  await inspect(second, 'signed-out');

  const cookies = await first.context().cookies();
  expect(cookies).toMatchObject([{ httpOnly: true, sameSite: 'Strict' }]);
  await pick(first, 'Account', 'Sign Out');
  await sees(first, 'Sign in with a link');
  await second.context().addCookies(cookies);
  expect((await second.request.get(`${server.url}/v1/me`)).status()).toBe(401);
  await Promise.all([first.close(), second.close()]);
});

test('X7: a link from another site opens the pages signed in', async () => {
  await client.createProfile({ name: 'Work' });
  const link = `<a href="${server.url}/settings/profiles">Open</a>`;
  await page.route('http://elsewhere.test/', (route) => route.fulfill({ contentType: 'text/html', body: link }));
  await page.goto('http://elsewhere.test/');
  await page.getByRole('link').click();
  await page.getByRole('link', { name: 'Work' }).waitFor();
});

test('U1: profiles are created, explained, switched, renamed, forked and deleted', async () => {
  await openSettings();
  await sees(page, 'No profiles yet');
  await inspect(page, 'profiles-empty');
  await client.createProfile({ name: 'Personal' });
  await press(page, 'New Profile');
  for (const [name, fault] of [
    ['my work', '3 to 32 ASCII letters'],
    ['personal', 'already have a profile named "Personal"'],
  ]) {
    await page.getByRole('textbox', { name: 'Name' }).fill(name);
    await press(dialog(), 'Create');
    await sees(page.locator('.field'), fault);
  }
  await inspect(page, 'wrong-name');
  await page.getByRole('textbox', { name: 'Name' }).fill('Work');
  await page.keyboard.press('Enter');

  const row = page.getByRole('listitem').filter({ hasText: 'Work' });
  for (const name of ['Allow Agent to Select', 'Allow in Multiplayer']) {
    await row.getByRole('switch', { name }).click();
    await row.getByRole('switch', { name, checked: true }).waitFor();
  }
  expect(await client.getProfile('Work')).toMatchObject({ allowAgent: true, allowMultiplayer: true });
  const orb = await orbOn(client, 'Work');
  for (const site of ['shop.test', 'mail.test']) await orb.signIn(site);
  await sees(row, 'signed in to 2 sites: mail.test, shop.test');
  await inspect(page, 'profiles');

  await pick(page, 'Actions for Work', 'Fork');
  await page.getByRole('textbox', { name: 'Name' }).fill('Copy');
  await press(dialog(), 'Fork');
  await pick(page, 'Actions for Copy', 'Rename');
  await page.getByRole('textbox', { name: 'Name' }).fill('Staging');
  await press(dialog(), 'Rename');
  await pick(page, 'Actions for Work', 'Delete');
  await inspect(page, 'confirm-delete');
  expect(await client.listProfiles()).toHaveLength(3);
  await press(dialog(), 'Delete');
  await row.waitFor({ state: 'detached' });
  expect(await client.listProfiles()).toMatchObject([
    { name: 'Personal' },
    { name: 'Staging', signedInSites: { length: 2 } },
  ]);
});

test("H1 H4 X6 X7: a profile's sites, activity and tokens are shown, with markup as text", async () => {
  const { id } = await client.createProfile({ name: 'Work', allowAgent: true });
  const title = '<img src=x onerror=alert(1)>';
  const orb = await orbOn(client, 'Work', { title });
  await orb.signIn('shop.test');
  await orb.write(cookie('<b>odd.test', 'seen', '1'));
  await page.goto(`${server.url}/settings/profiles/${id}`);
  await sees(page, '<b>odd.test');
  await inspect(page, 'profile-sites');

  await press(page, 'Sign Out of shop.test');
  await press(dialog(), 'Sign Out');
  await orb.until(() => !orb.values('shop.test').sid);
  await press(page, 'Forget <b>odd.test');
  await press(dialog(), 'Forget');
  await sees(page, 'No sites yet');
  await press(page, 'Exclude Hosts');
  await page.getByLabel('Hosts, one a line').fill('bank.test');
  await press(dialog(), 'Save');
  await sees(page, "Never kept: Amp's own sites, bank.test.");

  await page.getByRole('link', { name: 'Activity' }).click();
  await sees(page, `${title} signed in to shop.test`);
  await inspect(page, 'profile-activity');

  await page.getByRole('navigation', { name: 'Profile' }).getByRole('link', { name: 'Tokens' }).click();
  await press(page, 'New Token');
  await page.getByLabel('Label').fill('CI');
  await toggle('Read-only').click();
  await toggle('Hand Back Renewals').click();
  await inspect(page, 'new-token');
  await press(dialog(), 'Create');
  const enrolled = server.client(await dialog().locator('code').textContent());
  expect(await enrolled.me()).toMatchObject({ kind: 'enrol', profileId: id, readOnly: true, renew: true });
  await press(dialog(), 'Done');
  await page.getByRole('navigation', { name: 'Settings' }).getByRole('link', { name: 'Tokens' }).click();
  await sees(page, 'Browser session');
  await inspect(page, 'tokens');
  await press(page, 'Revoke CI');
  await press(dialog(), 'Revoke');
  await dialog().waitFor({ state: 'detached' });
  await expect(enrolled.me()).rejects.toMatchObject({ code: 'token_revoked' });
});

test('U2: with Profiles off, threads take none and the menus offer none, and nothing is lost', async () => {
  await client.createProfile({ name: 'Work' });
  const orb = await orbOn(client, 'Work', { title: 'Chores' });
  await orb.signIn('shop.test');
  await page.goto(`${server.url}/settings/experimental`);
  await toggle('Profiles', true).waitFor();
  await inspect(page, 'experimental');
  await toggle('Profiles', true).click();
  await toggle('Profiles', false).waitFor();
  await orb.until(() => orb.assignment.profile === null);
  await expect(client.createThread({ profile: 'Work' })).rejects.toThrow('Experimental Features');

  await page.getByRole('link', { name: 'Threads' }).click();
  await pick(page, 'Actions for Chores', 'Orb');
  expect(await page.locator('[role^=menuitem]:not(.back)').allInnerTexts()).toEqual(['Reset']);
  expect(await page.getByRole('button', { name: 'Thread options' }).count()).toBe(0);

  await page.goBack();
  await toggle('Profiles', false).click();
  await orb.until(() => orb.assignment.profile?.name === 'Work');
  expect((await client.getProfile('Work')).signedInSites).toEqual(['shop.test']);
});

test('U3 P7: the composer selects a new profile, remembers it, and the thread shows how to attach an orb', async () => {
  await client.createProfile({ name: 'Personal' });
  await pick(page, 'Thread options', 'Profile', 'New Profile');
  await page.getByRole('textbox', { name: 'Name' }).fill('Work');
  await press(dialog(), 'Create');
  await sees(page.locator('.chip'), 'Work');
  await expect.poll(async () => (await client.me()).settings.lastProfileId).not.toBeNull();
  await page.reload();
  await page.getByLabel('Thread title').fill('Fix the <b>checkout</b>');
  await pick(page, 'Thread options', 'Profile');
  await inspect(page, 'composer-menu');
  await page.keyboard.press('Escape');
  await press(page, 'New Thread');

  await page.getByRole('heading', { name: 'Fix the <b>checkout</b>' }).waitFor();
  await inspect(page, 'thread-new');
  const [, url, token] = /^AMP_PROFILE_URL=(\S+) AMP_PROFILE_TOKEN=(\S+) amp-profile agent/.exec(
    await page.locator('code').textContent(),
  );
  const orb = await WireOrb.connect(url, token);
  expect(orb.assignment.profile.name).toBe('Work');
  orb.report();
  await sees(page, 'Chrome is running with Work');
  await pick(page, 'Actions for', 'Orb', 'Profile', 'Personal');
  await orb.until(() => orb.assignment.profile.name === 'Personal');
});

test('P8: the menu of a read-only thread lets it hand back renewals, and a badge says so', async () => {
  await client.createProfile({ name: 'Work' });
  const { id } = await client.createThread({ title: 'Nightly checks', profile: 'Work', readOnly: true });
  await pick(page, 'Actions for', 'Orb', 'Hand Back Renewals');
  await sees(page, 'Read-only with renewals');
  await pick(page, 'Actions for', 'Orb', 'Read-only');
  await expect.poll(() => client.getThread(id)).toMatchObject({ readOnly: false, renew: false });
});

test('U3 G1 G2 G5: the multiplayer switch explains a closed guard', async () => {
  await client.createProfile({ name: 'Work' });
  const orb = await orbOn(client, 'Work', { title: 'Pair on the release' });
  await page.getByRole('link', { name: 'Pair on the release' }).click();
  await sees(page, 'Not available while the thread uses Work');
  await toggle('Multiplayer').click();
  await sees(page.getByRole('alert'), 'choose No Profile first');
  await inspect(page, 'guard-closed');

  await pick(page, 'Actions for', 'Orb', 'Profile', 'No Profile');
  await sees(page, 'Waiting for the orb to confirm');
  await orb.until(() => !orb.assignment.profile);
  orb.report();
  await sees(page, 'Lets others into this thread');
  await toggle('Multiplayer').click();
  await toggle('Multiplayer', true).waitFor();
  await pick(page, 'Actions for', 'Orb', 'Profile', 'Work');
  await sees(page.getByRole('alert'), 'A multiplayer thread takes only profiles');
  await inspect(page, 'refused');
});

test('P6: a suggestion is declined, or renamed and approved, in a dialog that a stray key does not answer', async () => {
  const { id, orbToken } = await client.createThread({ title: 'Order lunch' });
  const orb = server.client(orbToken);
  const declined = orb.awaitSuggestion((await orb.suggestProfile('Bank')).id);
  await press(dialog(), 'Decline');
  expect((await declined).state).toBe('declined');
  await dialog().waitFor({ state: 'detached' });

  const approved = orb.awaitSuggestion((await orb.suggestProfile('Lunch')).id);
  await sees(dialog(), 'Order lunch');
  for (const key of ['Enter', 'Escape']) await page.keyboard.press(key);
  await inspect(page, 'suggestion');
  await page.getByRole('textbox', { name: 'Name' }).fill('Food');
  await press(dialog(), 'Approve');
  expect(await approved).toMatchObject({ state: 'approved', name: 'Food' });
  expect(await client.listProfiles()).toMatchObject([{ name: 'Food', allowAgent: true, allowMultiplayer: false }]);
  expect((await client.getThread(id)).profile).toBe('Food');
});

test('P6: a double click on Approve answers one suggestion, and not the next', async () => {
  for (const name of ['First', 'Other'])
    await server.client((await client.createThread({ title: name })).orbToken).suggestProfile(name);
  await page.clock.install();
  await page.reload();
  const approve = dialog().getByRole('button', { name: 'Approve' });
  await approve.hover();
  await expect.poll(() => approve.isEnabled()).toBe(true);
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 1000));
  const click = (clickCount) => page.mouse.down({ clickCount }).then(() => page.mouse.up({ clickCount }));
  await click(1);
  await expect.poll(() => page.clock.runFor(20).then(() => dialog().innerText())).toContain('Other');
  await click(1);
  await page.clock.resume();
  await expect.poll(() => approve.isEnabled()).toBe(true);
  await click(2);
  await press(dialog(), 'Decline');
  await dialog().waitFor({ state: 'detached' });
  expect(await client.listProfiles()).toMatchObject([{ name: 'First' }]);
});

test.each([
  ['archived', (id) => client.updateThread(id, { archived: true }), 'Work'],
  ['barred from multiplayer', () => client.updateProfile('Work', { allowMultiplayer: false }), 'Work'],
  ['switched off', () => client.updateSettings({ profilesEnabled: false }), 'Work'],
  ['deleted', () => client.deleteProfile('Work'), 'a deleted profile'],
])('G7: the pages say that an offline orb may still hold a profile that was %s', async (_what, act, name) => {
  await client.createProfile({ name: 'Work', allowMultiplayer: true });
  const orb = await orbOn(client, 'Work');
  await client.updateThread(orb.id, { multiplayer: true });
  await orb.close();
  await act(orb.id);
  for (const path of ['/', `/threads/${orb.id}/desktop`, `/threads/${orb.id}`]) {
    await page.goto(server.url + path);
    await sees(page, `May still hold ${name}`);
    expect(await page.locator(path === '/' ? '.facts' : 'main').innerText()).not.toMatch(/no profile/i);
  }
  await sees(page, 'Its Chrome stays signed in until the orb connects');
  await inspect(page, 'thread-still-holding');
  await pick(page, 'Actions for', 'Delete');
  await sees(dialog(), 'what it has not yet sent or saved is lost');
});

test('U6: a thread is made and its profile chosen by keyboard alone', async () => {
  for (const name of ['Personal', 'Work']) await client.createProfile({ name });
  await page.reload();
  await page.getByLabel('Thread title').waitFor();
  const keys = async (...names) => {
    for (const name of names) await page.keyboard.press(name);
  };
  await keys('Tab', 'Tab', 'Tab', 'Tab', 'Tab');
  await page.keyboard.type('By keyboard');
  await keys('Tab', 'Enter', 'ArrowRight', 'ArrowUp', 'ArrowUp', 'Enter', 'Tab', 'Enter');
  await page.getByRole('heading', { name: 'By keyboard' }).waitFor();
  expect(await client.listThreads()).toMatchObject([{ title: 'By keyboard', profile: 'Work' }]);
});

test('U6: the page follows changes, says when the server is away, and catches up', async () => {
  await client.createProfile({ name: 'Work', allowMultiplayer: true });
  const shared = await orbOn(client, 'Work', { title: 'Review the pricing page' });
  shared.report();
  await client.updateThread(shared.id, { multiplayer: true });
  await client.createThread({ title: 'Nightly checks', profile: 'Work', readOnly: true });
  await client.updateThread((await client.createThread({ title: 'Old migration' })).id, { archived: true });
  for (const text of ['Ready', 'Multiplayer', 'Read-only', 'Archived']) await sees(page, text);
  await inspect(page, 'threads');

  await server.kill();
  await sees(page, 'The server is out of reach');
  await inspect(page, 'offline');
  await server.start();
  await client.createThread({ title: 'After the restart' });
  await sees(page, 'After the restart');
  await page.getByText('The server is out of reach').waitFor({ state: 'detached' });
});

test('the first load shows that it is loading, and then why it failed', async () => {
  let fail;
  const held = new Promise((resolve) => {
    fail = resolve;
  });
  await page.route('**/v1/profiles', (route) => held.then(() => route.abort()));
  await page.reload();
  await sees(page, 'Loading…');
  await inspect(page, 'loading');
  fail();
  await sees(page.getByRole('alert'), 'does not answer');
  await inspect(page, 'failed');
  await page.unroute('**/v1/profiles');
  await press(page, 'Try again');
  await sees(page, 'No threads yet');
});
