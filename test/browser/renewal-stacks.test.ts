import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startBareChrome } from '../bench/bare-chrome.ts';
import { startAuth0 } from '../sites/auth0.ts';
import { startCookieSession } from '../sites/cookie-session.ts';
import { startOidcClient } from '../sites/oidc-client.ts';
import { startSupabase } from '../sites/supabase.ts';
import { useFleet } from '../support/fleet.ts';
import { OpenApp } from '../support/open-app.ts';
import { until } from '../support/orb.ts';

/** Rounds in which every orb renews. RENEWALS=200 is the long form. */
const RENEWALS = Number(process.env.RENEWALS ?? 6);
const UNPROMPTED_RENEWALS = Math.max(4, Math.ceil(RENEWALS / 5));
const LOGINS = Math.max(4, Math.ceil(RENEWALS / 10));
const timeout = 90_000 + RENEWALS * 10_000;

/** The methods of `OpenApp` that the rounds take in turn. Each has every orb renew at least once. */
const ROUNDS = ['renew', 'pause', 'cutBetweenRenewals', 'cutBeforeAsking', 'cutBeforeAnswer', 'join'];

const fleet = useFleet(['a', 'b', 'c']);
let sites = 0;

/** On a host of its own, so that no test finds another's cookies. */
async function startSite(start, options = {}) {
  const site = await start({ host: `stack-${++sites}.test`, ...options });
  onTestFinished(site.close);
  return site;
}

async function signIn(site, orbs) {
  const app = new OpenApp(fleet, site, 'ada');
  onTestFinished(() => app.close());
  await app.signIn(orbs);
  return app;
}

async function awaitRenewals({ stats }, count) {
  const wanted = stats.renewals + count;
  await until(() => stats.renewals >= wanted || stats.revocations > 0, `${count} renewals`, 30_000 + count * 3000);
}

describe.each([
  ['oidc-client-ts', 'M17', startOidcClient],
  ['auth0-spa-js', 'M17', startAuth0],
  ['supabase auth-js', 'M17', startSupabase],
  ['cookie-session', 'M14', startCookieSession],
])('%s', (_name, rule, start) => {
  async function expectToLastAlone(page) {
    const site = await startSite(start, { renewEveryMs: 2000 });
    await site.open(page);
    expect(await site.who(page)).toBe('');
    await site.login(page, 'ada');
    await site.open(page);
    for (let round = 0; round < 2; round++) await site.renew(page);
    expect(site.stats.renewals).toBeGreaterThanOrEqual(2);
    await awaitRenewals(site, 1);
    await site.renew(page);
    expect([site.stats.revocations, await site.who(page)]).toEqual([0, 'ada']);
  }

  test(`${rule}: the site itself keeps a sign-in in one tab of a Chrome with no agent`, async () => {
    const chrome = await startBareChrome();
    onTestFinished(chrome.close);
    await expectToLastAlone(await (await chrome.context()).newPage());
  });

  test(`${rule}: an orb that alone has the app open keeps its sign-in`, async () => {
    const page = await fleet.a.open('about:blank');
    onTestFinished(() => page.close());
    await expectToLastAlone(page);
  });

  test(`${rule}: three orbs renew together, through pauses, cut links and new orbs`, { timeout }, async () => {
    const site = await startSite(start);
    const orbs = [fleet.a, fleet.b, fleet.c];
    const app = await signIn(site, orbs);
    await app.expectSignedIn();
    for (let round = 0; round < RENEWALS; round++) {
      const [name, lap] = [ROUNDS[round % ROUNDS.length], Math.floor(round / ROUNDS.length)];
      // The extra step of each lap brings every mishap to every orb.
      const victim = orbs[(round + lap) % orbs.length];
      await (name === 'renew' ? app.renew() : app[name](victim))
        .then(() => app.expectSignedIn())
        .catch((error) => {
          error.message = `Round ${round + 1} (${name}): ${error.message}`;
          throw error;
        });
    }
    // Access tokens outlive a spent refresh token, so only one more renewal shows that each orb has a live one.
    for (const orb of orbs) await app.renew([orb]);
    await app.expectSignedIn();
    expect(site.stats.renewals).toBeGreaterThanOrEqual(RENEWALS);
  });

  test(`${rule}: three orbs whose pages renew by themselves stay signed in`, { timeout }, async () => {
    const site = await startSite(start, { renewEveryMs: 2000 });
    const app = await signIn(site, [fleet.a, fleet.b, fleet.c]);
    await awaitRenewals(site, UNPROMPTED_RENEWALS);
    await app.expectSignedIn();
  });
});

test.each([5, 10, 20])(
  'M14: no login is lost to a visitor in another orb who polls %i times a second',
  { timeout },
  async (rate) => {
    const { a, b, c } = fleet;
    const pages = await Promise.all([a, b, c].map((orb) => orb.open('about:blank')));
    onTestFinished(() => Promise.all(pages.map((page) => page.close())));
    const [owner, visitor] = pages;
    for (let login = 1; login <= LOGINS; login++) {
      const site = await startSite(startCookieSession, { renewEveryMs: 1000 / rate });
      await site.open(visitor);
      await until(async () => (await a.cookieValues(site.host)).session, "the visitor's cookie to arrive");
      // Each login falls at another moment between two polls.
      const phaseMs = (1000 / rate) * (login / LOGINS);
      await site.login(owner, 'ada', () => awaitRenewals(site, 2).then(() => sleep(phaseMs)));
      expect(site.stats.refusedForms, `refused forms at login ${login}`).toBe(0);

      // One answer is not enough: a poll that was under way may still put the visitor's cookie back.
      const lastAnswers = async () => (await site.answers(visitor)).slice(-3);
      await expect.poll(lastAnswers, { message: `login ${login} is lost` }).toEqual(['ada', 'ada', 'ada']);
      for (const page of pages) if (page !== visitor) await page.goto(site.origin);
      const users = await Promise.all(pages.map(site.who));
      expect(users, `who is signed in after login ${login}`).toEqual(['ada', 'ada', 'ada']);
    }
  },
);
