import { expect, test } from 'vitest';
import { withDatabase } from '../support/database.ts';
import { runCommand } from '../support/orb.ts';
import { restart, unitsOf, useSavingFleet } from '../support/saving-fleet.ts';
import { scratchFolder } from '../support/tools.ts';

const newWorld = useSavingFleet();

const SYNCS = { AMP_ORB: '0' };
const onServer = (world) => world.values('localhost', world.profile.id);

async function logIn(world, orb, value) {
  await orb.request(world.site.url('localhost', '/login', { set: `sid=${value}; HttpOnly` }));
  const page = await withDatabase(await orb.open(world.site.url('localhost')));
  await page.evaluate(async (value) => {
    localStorage.setItem('access_token', value);
    await Promise.all([put('api_key', value), put('draft', value, 'notes')]);
  }, value);
  await page.close();
}

const logOut = (world, orb) => orb.request(world.site.url('localhost', '/logout', { header: 'Clear-Site-Data: "*"' }));

test('X3: by default two orbs each keep their own sign-in to localhost', async () => {
  const world = await newWorld();
  const [a, b] = await Promise.all([world.startOrb(), world.newOrb()]);
  await b.run('use', world.profile.name);
  await Promise.all([logIn(world, a, 'a'), logIn(world, b, 'b')]);
  await Promise.all([a.run('save'), b.run('save')]);
  expect([await a.cookieValues('localhost'), await b.cookieValues('localhost')]).toEqual([{ sid: 'a' }, { sid: 'b' }]);
  expect([await world.state(world.profile.id), await unitsOf(world, a).all()]).toEqual([{}, []]);
});

test.each([
  [undefined, { sid: 'job' }],
  ['1', {}],
])('X3: under run with AMP_ORB=%s, the profile gets %j of localhost', async (AMP_ORB, expected) => {
  const world = await newWorld();
  const { env } = await world.newOrb();
  const job = `const chrome = await require('playwright-core').chromium.connectOverCDP(process.env.CDP_URL);
    await chrome.contexts()[0].addCookies([{ name: 'sid', value: 'job', url: 'http://localhost' }]);
    process.exit();`;
  const command = ['run', '--profile', world.profile.name, '--', 'node', '-e', `(async () => { ${job} })()`];
  const user = { ...env, AMP_PROFILE_TOKEN: world.token, TMPDIR: scratchFolder(), AMP_ORB };
  expect(await runCommand(command, user)).toMatchObject({ status: 0 });
  expect(await onServer(world)).toEqual(expected);
});

test.each([
  ['is stopped', (orb) => orb.run('stop')],
  ['dies, and its Chrome runs on', (orb) => orb.killAgent()],
])('X3: the profile loses nothing of localhost when an agent %s, and the next has another AMP_ORB', async (_, end) => {
  const world = await newWorld();
  const orb = await world.startOrb(SYNCS);
  await logIn(world, orb, 'sent');
  await orb.run('save');
  const saved = await unitsOf(world, orb).all();
  expect(saved).toHaveLength(1);
  orb.line.cut();
  await orb.until({ connected: false });
  await orb.request(world.site.url('localhost', '/', { set: 'theme=unsent' }));
  await orb.until({ pending: 1 });
  await end(orb);
  orb.line.mend();
  const expectWhole = async () => {
    await orb.run('save');
    const live = { sid: 'sent', access_token: 'sent', '"api_key"': '"sent"', '': '', theme: 'unsent' };
    expect([await onServer(world), await unitsOf(world, orb).all()]).toEqual([live, saved]);
  };

  orb.env.AMP_ORB = undefined;
  await orb.start();
  await logOut(world, orb);
  await expectWhole();
  await end(orb);

  Object.assign(orb.env, SYNCS);
  await orb.start();
  await expectWhole();
  expect(await orb.cookieValues('localhost')).toEqual({ sid: 'sent', theme: 'unsent' });
  await restart(orb);
  await expectWhole();
});

test('X3 L3: a sign-out made with no agent counts, also when the next one syncs localhost again', async () => {
  const world = await newWorld();
  const orb = await world.startOrb();
  await orb.request(world.site.url('app.test', '/login', { set: 'sid=1; HttpOnly' }));
  await orb.inStep();
  await orb.killAgent();
  await orb.request(world.site.url('app.test', '/logout', { set: 'sid=; Max-Age=0' }));
  Object.assign(orb.env, SYNCS);
  await (await orb.start()).inStep();
  expect(await world.values('app.test', world.profile.id)).toEqual({});
});
