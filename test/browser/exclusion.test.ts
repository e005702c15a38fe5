import { expect, test } from 'vitest';
import { addPassword, passwordsOf } from '../support/password-manager.ts';
import { restart, unitsOf, useSavingFleet } from '../support/saving-fleet.ts';

const newWorld = useSavingFleet();

const createDatabase = () =>
  new Promise((done) =>
    Object.assign(indexedDB.open('notes'), {
      onupgradeneeded: ({ target }) => target.result.createObjectStore('notes').put('A note', 1),
      onsuccess: ({ target }) => done(target.result.close()),
    }),
  );
const storageOf = (orb, url) =>
  orb.visit(url, async () => [...Object.keys(localStorage), ...(await indexedDB.databases()).map(({ name }) => name)]);

test('X3: excluding a host takes it out of running and stopped orbs, for good, and a later sign-in stays in its orb', async () => {
  const world = await newWorld();
  const { client, profile, startOrb, url } = world;
  const [bank, shop] = [url('bank.corp.test'), url('shop.corp.test')];
  const a = await startOrb();
  for (const host of ['bank.corp.test', 'shop.corp.test']) {
    await a.request(url(host, '/login', { set: 'sid=1; HttpOnly' }));
    await a.visit(url(host), () => localStorage.setItem('access_token', 'one'));
    await a.visit(url(host), createDatabase);
    await addPassword(a, url(host), host, 'secret');
  }
  await a.run('save');
  const b = await startOrb();
  expect(await storageOf(b, bank)).toEqual(['access_token', 'notes']);
  await b.run('stop');

  await client.updateProfile(profile.id, { neverSync: ['bank.corp.test'] });
  await b.start();
  for (const orb of [a, b]) {
    await expect.poll(() => orb.cookieValues('bank.corp.test')).toEqual({});
    await expect.poll(() => storageOf(orb, bank)).toEqual([]);
    expect([await orb.cookieValues('shop.corp.test'), await storageOf(orb, shop)]).toEqual([
      { sid: '1' },
      ['access_token', 'notes'],
    ]);
  }
  expect(await passwordsOf(b)).toEqual(['shop.corp.test secret']);

  await b.request(url('bank.corp.test', '/login', { set: 'sid=2; HttpOnly; Max-Age=600' }));
  await restart(b);
  expect([await b.cookieValues('bank.corp.test'), await a.cookieValues('bank.corp.test')]).toEqual([{ sid: '2' }, {}]);

  // The running Chrome still has the password.
  await client.updateProfile(profile.id, { neverSync: [] });
  await a.inStep();
  await restart(a);
  await a.run('save');
  expect(await passwordsOf(a)).toEqual(['shop.corp.test secret']);
  expect(JSON.stringify((await unitsOf(world, a).all()).map(({ content }) => content))).not.toContain('bank.corp.test');
});
