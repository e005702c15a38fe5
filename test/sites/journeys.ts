import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { until } from '../support/orb.ts';

/** The same sign-ins, sign-outs and races, through the forms of any site. */
export function testJourneys(fleet, start) {
  let site;
  const pages = {};
  const isCounted = async () => (await fleet.client.getProfile('Work')).signedInSites.includes(site.host);
  const cut = (...names) =>
    Promise.all(names.map((name) => fleet[name].line.cut() ?? fleet[name].until({ connected: false })));

  /** In this order. Afterwards each Chrome has what the server has. */
  async function arrive(...names) {
    for (const name of names) await fleet[name].arrive();
    const agrees = async (name) =>
      isDeepStrictEqual(await fleet[name].holds(pages[name], site.host), await fleet.values(site.host));
    for (const name of names) await until(() => agrees(name), `orb ${name} to hold what the server does`);
  }

  async function expectEverywhere(user) {
    // Looking may rotate the session, so the orbs take turns.
    for (const name of ['a', 'b']) {
      await arrive('a', 'b');
      expect(await site.who(pages[name])).toBe(user);
    }
    await arrive('a', 'b');
    expect(await isCounted()).toBe(user !== '');
    const { state } = (await fleet.client.listSites('Work')).find((row) => row.site === site.host) ?? {};
    expect(state ?? 'signed_out').toMatch(user ? 'signed_in' : /signed_out|expired/);
  }

  beforeAll(async () => {
    site = await start();
    for (const name of ['a', 'b']) pages[name] = await fleet[name].open('about:blank');
  });
  beforeEach(async () => {
    await fleet.client.forgetSite('Work', site.host).catch(() => {});
    for (const name of ['a', 'b']) await fleet[name].arrive();
    for (const name of ['a', 'b']) await site.who(pages[name]).then(() => fleet[name].arrive());
    await arrive('a', 'b');
  });
  afterAll(async () => {
    await Promise.all(Object.values(pages).map((page) => page.close()));
    site.close();
  });

  test('L1 M5 M8 H1: sign in in one orb, out in the other, and in again', async () => {
    expect(await isCounted()).toBe(false);
    await site.login(pages.a, 'ada');
    await expectEverywhere('ada');
    await site.logout(pages.b);
    await expectEverywhere('');
    await site.login(pages.a, 'bob');
    await expectEverywhere('bob');
  });

  test.each(['ab', 'ba'])('M2 M6: the first of two logins wins, and a logout beats use (order %s)', async (order) => {
    await cut('a', 'b');
    await site.login(pages.a, 'ada');
    await site.login(pages.b, 'bob');
    await arrive(...order);
    await expectEverywhere(order === 'ab' ? 'ada' : 'bob');

    await cut('a', 'b');
    await site.logout(pages.a);
    await site.who(pages.b);
    await arrive(...order);
    await expectEverywhere('');
  });

  test('M9 M10: an offline orb that shows a dead session does not end the new one', async () => {
    await site.login(pages.a, 'ada');
    await arrive('a', 'b');
    await cut('a');
    await site.logout(pages.b);
    await site.login(pages.b, 'bob');
    await site.who(pages.a);
    await arrive('b', 'a');
    await expectEverywhere('bob');
  });

  test('M10: an offline orb that shows a replaced session takes the newer one', async () => {
    await site.login(pages.a, 'ada');
    await arrive('a', 'b');
    await cut('a');
    await site.who(pages.b);
    await site.who(pages.a);
    await arrive('b', 'a');
    await expectEverywhere('ada');
  });
}
