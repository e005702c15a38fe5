import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';

const fleet = useFleet([]);
let profiles = 0;

const newProfile = async (toggles = { allowAgent: true }) =>
  (await fleet.client.createProfile({ name: `Profile-${++profiles}`, ...toggles })).name;
async function signIn(orb, host, value) {
  await orb.request(fleet.site.url(host, '/login', { set: `sid=${value}; HttpOnly` }));
  const page = await orb.open(fleet.site.url(host));
  await page.evaluate((value) => localStorage.setItem('access_token', value), value);
  return page;
}
const tabsOf = async (orb) => (await orb.context()).pages().map((page) => page.url());

/** The files under an orb's home that contain a text, in either of Chrome's encodings. */
const filesWith = (orb, text) =>
  spawnSync('grep', ['-rlaP', [...text].join('\\x00?'), orb.home.root], { encoding: 'utf8' }).stdout;

async function expectSignedIn(orb, host, value) {
  expect(await orb.visit(fleet.site.url(host), () => firstSeen)).toEqual({ access_token: value });
  expect(fleet.site.requests.at(-1)).toMatchObject({ host, cookie: `sid=${value}` });
}

test('P2 P3: "amp profile use" starts the agent, switches at once, and leaves no trace of the last profile', async () => {
  const [first, second] = [await newProfile(), await newProfile()];
  const orb = await fleet.newOrb({});
  await orb.run('shim', join(orb.folder, 'bin'));
  const env = { ...orb.env, PATH: `${join(orb.folder, 'bin')}:${orb.env.PATH}`, AMP_PROFILE_URL: fleet.server.url };
  expect(execFileSync('sh', ['-c', `amp profile use ${first.toLowerCase()}`], { env, encoding: 'utf8' })).toContain(
    `Using ${first}`,
  );

  const page = await signIn(orb, 'first-profile.test', 'first-secret');
  await page.evaluate(() => addEventListener('pagehide', () => localStorage.setItem('access_token', 'first-secret-2')));
  await page.goto(fleet.site.url('first-profile.test', '/next', { set: 'sid=first-secret-2; HttpOnly' }));
  expect(filesWith(orb, 'first-secret')).not.toBe('');
  expect(await orb.run('use', second)).toMatchObject({ ready: true, profile: second, cdpUrl: orb.cdpUrl, pending: 0 });
  expect(await tabsOf(orb)).toEqual(['about:blank']);
  expect(await orb.cookies()).toEqual([]);
  expect(filesWith(orb, 'first-secret') + filesWith(orb, 'first-profile')).toBe('');

  const { chromePid } = await orb.run('use', first);
  await expectSignedIn(orb, 'first-profile.test', 'first-secret-2');
  expect(await orb.run('use', first)).toMatchObject({ chromePid });
  expect(await fleet.state(second)).toEqual({});

  expect(await orb.run('none')).toMatchObject({ ready: true, profile: null });
  expect(filesWith(orb, 'first-secret')).toBe('');
  await signIn(orb, 'no-profile.test', 'nobodys');
  await orb.run('use', second);
  expect([await orb.cookies(), await fleet.state(second)]).toEqual([[], {}]);
});

test('P5 X1: an orb chooses only what allows it; the owner chooses anything, and the last changes are handed in', async () => {
  const [open, closed] = [await newProfile(), await newProfile({})];
  const orb = await fleet.startOrb({ profile: open });
  expect((await orb.run('list')).profiles.map(({ name }) => name)).not.toContain(closed);
  expect(await orb.cli('use', closed)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Allow Agent to Select'),
  });

  orb.line.cut();
  await signIn(orb, 'hand-in.test', 'late');
  await fleet.client.updateThread(orb.thread.id, { profile: closed });
  orb.line.mend();
  await orb.until({ ready: true, profile: closed });
  expect(await fleet.values('hand-in.test', open)).toEqual({ sid: 'late', access_token: 'late' });
  expect(await orb.cookies()).toEqual([]);
  await expect
    .poll(() => fleet.client.getThread(orb.thread.id))
    .toMatchObject({ ready: true, appliedProfile: closed, clearing: false });
  expect(await orb.run('use', closed)).toMatchObject({ profile: closed });
});

test('D2: with the server away a switch changes nothing, unless the changes are given up', async () => {
  const [first, second] = [await newProfile(), await newProfile()];
  const orb = await fleet.startOrb({ profile: first });
  orb.line.cut();
  await signIn(orb, 'away.test', 'unsent');
  const { chromePid } = await orb.until({ connected: false });
  for (const command of [['use', second], ['none']]) {
    expect(await orb.cli(...command)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/does not answer.*nothing was changed.*--discard/),
    });
  }
  expect((await orb.cli('use', second, '--discard')).status).toBe(1);
  expect(await orb.run('use', first)).toMatchObject({ ready: true, profile: first, chromePid });
  expect(await orb.cookieValues('away.test')).toEqual({ sid: 'unsent' });

  expect(await orb.run('none', '--discard')).toMatchObject({ ready: true, profile: null, pending: 0 });
  orb.line.mend();
  await expect
    .poll(() => fleet.client.getThread(orb.thread.id))
    .toMatchObject({ profile: null, ready: true, clearing: false });
  expect(await fleet.state(first)).toEqual({});
});

test('P8 X3: a read-only orb receives and sends nothing, and inside an orb loopback stays local', async () => {
  const profile = await newProfile();
  const [writer, reader] = await Promise.all([fleet.startOrb({ profile }, { AMP_ORB: '1' }), fleet.newOrb({})]);
  expect(await reader.run('use', profile, '--read-only')).toMatchObject({ readOnly: true });
  await signIn(reader, 'mine.test', 'mine');
  await signIn(writer, 'localhost', 'dev');
  await signIn(writer, 'theirs.test', 'theirs');
  await expect.poll(() => reader.cookieValues('theirs.test')).toEqual({ sid: 'theirs' });
  await Promise.all([reader.inStep(), writer.inStep()]);
  expect(Object.keys(await fleet.state(profile))).toEqual(['theirs.test']);

  await Promise.all([reader.restartChrome(), writer.run('stop').then(() => writer.start())]);
  await expectSignedIn(reader, 'mine.test', 'mine');
  await expectSignedIn(writer, 'localhost', 'dev');
});

test.each([
  ['its profile is deleted', (profile) => fleet.client.deleteProfile(profile)],
  ['its token is revoked', (_profile, orb) => fleet.client.deleteThread(orb.thread.id)],
])('X4: an orb that was offline restarts clean when %s', async (_what, act) => {
  const profile = await newProfile();
  const orb = await fleet.startOrb({ profile });
  await signIn(orb, 'erased.test', 'erased-secret');
  await orb.inStep();
  orb.line.cut();
  await act(profile, orb);
  orb.line.mend();
  await orb.until({ ready: true, profile: null });
  expect(await tabsOf(orb)).toEqual(['about:blank']);
  expect(filesWith(orb, 'erased-secret')).toBe('');
});
