import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { STORAGE_PAGE_PATH } from '../../agent/chrome/storage-page.ts';
import { withDatabase } from '../support/database.ts';
import { until } from '../support/orb.ts';
import { useSavingFleet, withArguments } from '../support/saving-fleet.ts';
import { scratchFolder } from '../support/tools.ts';

const newWorld = useSavingFleet();

/** Runs in a page. Every open of the database `app` waits behind this upgrade, which is undone once `isBusy` ends. */
function occupy(isBusy) {
  const request = indexedDB.open('app', 99);
  request.onupgradeneeded = ({ target: { transaction } }) => {
    const spin = () => {
      if (isBusy()) transaction.objectStore('notes').count().onsuccess = spin;
      else transaction.abort();
    };
    spin();
  };
}

/** Settings for a Chrome in which the database is busy for the agent's hidden page, while the expression holds. */
function busyWhile(expression) {
  const folder = scratchFolder();
  const script = { matches: [`https://*${STORAGE_PAGE_PATH}*`], js: ['occupy.js'], run_at: 'document_start' };
  const manifest = { manifest_version: 3, name: 'Slow disk', version: '1', content_scripts: [script] };
  writeFileSync(join(folder, 'manifest.json'), JSON.stringify(manifest));
  writeFileSync(join(folder, 'occupy.js'), `(${occupy})(() => ${expression})`);
  return withArguments(`--load-extension=${folder}`);
}

const tab = async (world, orb) => withDatabase(await orb.open(world.url('slow.test')));
const tokensIn = (page) => page.evaluate(() => Promise.all([get('session'), get('api_key')]));
const liveValues = (world) => world.values('slow.test', world.profile.id);
const failedReads = (orb) => orb.output.split('Could not read IndexedDB').length - 1;
const AFTER_SAVE = { '': '', '"api_key"': '"two"' };

/** The profile's save holds two tokens. Since then one has been signed out, and the other replaced. */
async function worldWithOlderSave() {
  const world = await newWorld();
  const orb = await world.startOrb();
  const page = await tab(world, orb);
  await page.evaluate(async () => {
    for (const name of ['before', 'cache']) indexedDB.open(name).onsuccess = ({ target }) => target.result.close();
    await Promise.all([put('session', { token: 'one' }), put('api_key', 'one'), put('theme', 'dark')]);
  });
  await orb.run('save');
  await page.evaluate(() => remove('session').then(() => put('api_key', 'two')));
  await expect.poll(() => liveValues(world)).toEqual(AFTER_SAVE);
  return world;
}

test('M7 P2: a start waits for a database that is slow to open, so no page sees a signed-out token', async () => {
  const world = await worldWithOlderSave();
  const orb = await world.startOrb(busyWhile('performance.now() < 2500'));
  expect(await tokensIn(await tab(world, orb))).toEqual([undefined, 'two']);
});

test.each([
  ['the same agent', async () => {}],
  ['the next agent', (orb) => orb.killAgent().then(() => orb.start())],
])('M7: a database that does not open stops no start, and %s corrects it later', async (_who, meanwhile) => {
  const world = await worldWithOlderSave();
  const cookie = { kind: 'cookie', name: 'busy', value: '1', domain: 'slow.test', path: '/', httpOnly: false };
  await world.client.importBatch(world.profile.id, { items: [{ ...cookie, secure: false }], passwords: [] });
  const before = await liveValues(world);
  const orb = await world.startOrb(busyWhile('document.cookie.includes("busy=1")'));
  await (await orb.context()).clearCookies({ name: 'busy' });
  await orb.inStep();
  await meanwhile(orb);

  const page = await tab(world, orb);
  // Such a write makes the agent search the store.
  await page.evaluate(() => put('theme', 'light'));
  await expect.poll(() => tokensIn(page)).toEqual([undefined, 'two']);
  await orb.inStep();
  expect(await liveValues(world)).toEqual({ ...before, busy: undefined });
});

test('M12 L3: a sign-out and a login are found although the first look for them timed out', async () => {
  const world = await worldWithOlderSave();
  const orb = await world.startOrb();
  const page = await tab(world, orb);
  await orb.killAgent();
  await page.evaluate(() => remove('api_key').then(() => put('access_token', 'new')));
  await page.evaluate(`window.isBusy = true; (${occupy})(() => window.isBusy)`);
  await orb.start();
  await until(() => failedReads(orb) > 0);
  await page.evaluate('window.isBusy = false');
  await expect.poll(() => liveValues(world)).toEqual({ '': '', '"access_token"': '"new"' });
});
