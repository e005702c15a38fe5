import { describe, expect, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { TRAPS } from '../support/merge-traps.ts';
import { until } from '../support/orb.ts';

const fleet = useFleet();
let sites = 0;

const headersOf = (cookies) =>
  Object.entries(cookies).map(([name, value]) =>
    value === null ? `${name}=; Max-Age=0; Path=/` : `${name}=${value}; HttpOnly; Path=/`,
  );

/** One orb with a tab on a site of its own, in the words of the traps. */
async function drive(orb, host) {
  const { site } = fleet;
  const page = await orb.open(site.url(host));
  return {
    orb,
    page,
    async respond(cookies, { path = '/page', status = [], redirect, next } = {}) {
      const to = next ? site.url(host, '/next', { set: headersOf(next) }) : (redirect ?? []);
      const request = (url) => fetch(url, { method: 'POST' }).then((response) => response.text());
      await page.evaluate(request, site.url(host, path, { set: headersOf(cookies), status, to }));
      await orb.status();
    },
    async store(entries) {
      await page.evaluate(
        (entries) =>
          Object.entries(entries).map(([name, value]) =>
            value === null ? localStorage.removeItem(name) : localStorage.setItem(name, value),
          ),
        entries,
      );
      await orb.status();
    },
    holds: (values) => expect.poll(() => orb.holds(page, host)).toEqual(values),
    cut: () => orb.line.cut() ?? orb.until({ connected: false }),
  };
}

const arrive = ({ orb }) => orb.arrive();

async function twoTabs(given = { sid: '1' }) {
  const host = `trap-${++sites}.test`;
  for (const orb of [fleet.a, fleet.b]) await arrive({ orb });
  const [a, b] = await Promise.all([fleet.a, fleet.b].map((orb) => drive(orb, host)));
  await a.respond(given);
  await b.holds(given);
  await Promise.all([arrive(a), arrive(b)]);
  const allHold = async (values) => {
    for (const tab of [a, b]) await arrive(tab);
    for (const tab of [a, b]) await tab.holds(values);
    for (const tab of [a, b]) await arrive(tab);
    expect(await fleet.values(host)).toEqual(values);
    await Promise.all([a.page.close(), b.page.close()]);
  };
  return { a, b, host, arrive, allHold };
}

test.for(TRAPS.map((trap) => [trap.title, trap]))('%s', async ([, { given, race, ends }]) => {
  const tabs = await twoTabs(given);
  await Promise.all([tabs.a.cut(), tabs.b.cut()]);
  await race(tabs);
  await tabs.allHold(ends);
});

/** Starts a request from a tab, which the site answers when the returned function is called. */
async function slowRequest({ page }, host, query, init = {}) {
  const path = `/slow-${host}`;
  let release;
  fleet.site.route(
    path,
    () =>
      new Promise((resolve) => {
        release = resolve;
      }),
  );
  const answered = page.evaluate(
    ([url, init]) => fetch(url, init).then((response) => response.status),
    [fleet.site.url(host, path, query), init],
  );
  await until(() => release);
  return () => release() ?? answered;
}

describe('the past', () => {
  test('M7: the late response to a request from before a sign-out is undone and never sent', async () => {
    const { a, b, host, allHold } = await twoTabs();
    const answer = await slowRequest(a, host, { set: headersOf({ sid: '2' }) });
    await b.respond({ sid: null }, { path: '/logout' });
    await a.holds({});
    const { version } = (await fleet.state())[host];
    await answer();
    await allHold({});
    expect((await fleet.state())[host].version).toBe(version);
  });

  test('M10: a late refusal of the old token does not clear the new one', async () => {
    const { a, b, host, allHold } = await twoTabs();
    const answer = await slowRequest(a, host, { set: headersOf({ sid: null }), status: 401 });
    await b.respond({ sid: '2' });
    await a.holds({ sid: '2' });
    await answer();
    await allHold({ sid: '2' });
  });

  test('M7 M8: a page cannot write back the token that it still holds, but a login can hand it out again', async () => {
    const { a, b, allHold } = await twoTabs({});
    await a.store({ access_token: 'token-1' });
    await b.holds({ access_token: 'token-1' });
    await b.store({ access_token: null });
    await a.holds({});
    await a.store({ access_token: 'token-1' });
    await a.holds({});
    await a.respond({}, { path: '/login' });
    await a.store({ access_token: 'token-1' });
    await allHold({ access_token: 'token-1' });
  });

  test('M7: a token that a page got for one that has since been signed out is undone', async () => {
    const { a, b, host, allHold } = await twoTabs({});
    await a.store({ refresh_token: 'token-1' });
    await b.holds({ refresh_token: 'token-1' });
    const answer = await slowRequest(a, host, {}, { method: 'POST', body: '{"refresh_token":"token-1"}' });
    await b.store({ refresh_token: null });
    await a.holds({});
    await answer();
    await a.store({ refresh_token: 'token-2' });
    await allHold({});
  });
});

test('M2: a cookie and a token from one script win or lose together, whichever is written first', async () => {
  const { a, b, allHold } = await twoTabs({});
  await Promise.all([a.cut(), b.cut()]);
  await a.page.evaluate(() => {
    document.cookie = 'auth=a';
    localStorage.access_token = 'a';
  });
  await b.page.evaluate(() => {
    localStorage.other_token = 'b';
    document.cookie = 'auth=b';
  });
  await b.orb.until({ pending: 1 });
  await allHold({ auth: 'a', access_token: 'a' });
});
