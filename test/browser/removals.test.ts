import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { until } from '../support/orb.ts';
import { goOffline, logOf, openTab, openTabs, settle } from '../support/sign-ins.ts';

/** M15 gives a sign-out this long to spread. */
const SPREAD_MS = 3000;
const TOKENS = { access_token: 'at1f00d5eed0123456789', refresh_token: 'rt1c0ffee0123456789ab' };

const fleet = useFleet();
let sites = 0;

const storageOf = (page) => page.evaluate(() => ({ ...localStorage }));

/** A host with these entries in both orbs, and a plain tab of it in each. */
async function signedIn(entries = TOKENS) {
  const host = `app-${++sites}.test`;
  const [a, b] = await openTabs([fleet.a, fleet.b], fleet.site.url(host));
  await b.evaluate((entries) => void Object.assign(localStorage, entries), entries);
  await expect.poll(() => storageOf(a)).toEqual(entries);
  await settle(fleet.a, fleet.b);
  return { host, a, b };
}

/** A page that runs this function while it loads. */
const pageWith = (host, script) => fleet.site.url(host, '/app', { html: `<script>(${script})()</script>` });

/** The milliseconds from `since` until the page has lost its tokens. */
async function timeToSignOut(page, since) {
  await expect.poll(() => storageOf(page)).toEqual({});
  return Date.now() - since;
}

async function expectSignedOut(host, pages) {
  await settle(fleet.a, fleet.b);
  for (const page of pages) await expect.poll(() => storageOf(page)).toEqual({});
  await expect.poll(() => fleet.values(host)).toEqual({});
}

describe('a removal that is taken back', () => {
  test('M15: a new access token and the same refresh token, 50 ms later, are no sign-out', async () => {
    const { host, a, b } = await signedIn();
    const renewed = { ...TOKENS, access_token: 'at2f00d5eed0123456789' };
    await a.evaluate((renewed) => {
      localStorage.removeItem('access_token');
      localStorage.removeItem('refresh_token');
      setTimeout(() => Object.assign(localStorage, renewed), 50);
    }, renewed);
    await expect.poll(() => storageOf(b)).toEqual(renewed);
    expect([await storageOf(a), await fleet.values(host)]).toEqual([renewed, renewed]);
    expect(await b.evaluate(() => storageEvents.filter(([, value]) => value === null))).toEqual([]);
    expect(await logOf(fleet, host)).not.toContain('signed-out');
  });

  test('M15: clearing the storage and a cookie, and storing both again, is no sign-out', async () => {
    const { host, a, b } = await signedIn();
    await a.evaluate(() => {
      document.cookie = 'auth=1';
    });
    await expect.poll(() => fleet.b.cookieValues(host)).toEqual({ auth: '1' });
    await a.evaluate(() => {
      const before = { ...localStorage };
      localStorage.clear();
      document.cookie = 'auth=; Max-Age=0';
      setTimeout(() => {
        document.cookie = 'auth=1';
        Object.assign(localStorage, before, { done: 'yes' });
      }, 300);
    });
    const all = { ...TOKENS, auth: '1', done: 'yes' };
    await expect.poll(() => fleet.b.holds(b, host)).toEqual(all);
    expect(await fleet.a.holds(a, host)).toEqual(all);
    expect(await logOf(fleet, host)).not.toContain('signed-out');
  });

  test.each([0, 1500])('M15: after a 401, a renewal of %i ms may give the same refresh token again', async (ms) => {
    const { host, a, b } = await signedIn();
    fleet.site.route('/oauth/token', (_request, response) => sleep(ms).then(() => response.end('{}')));
    const renewed = { ...TOKENS, access_token: 'at2f00d5eed0123456789' };
    await a.evaluate(async (renewed) => {
      await fetch('/api/me?status=401', { headers: { authorization: `Bearer ${localStorage.access_token}` } });
      localStorage.clear();
      await fetch('/oauth/token', { method: 'POST', body: `refresh_token=${renewed.refresh_token}` });
      Object.assign(localStorage, renewed);
    }, renewed);
    await expect.poll(() => storageOf(b)).toEqual(renewed);
    expect([await storageOf(a), await fleet.values(host)]).toEqual([renewed, renewed]);
  });

  test("M15: a guest's token under the same key follows a sign-out, which beats another orb's rotation", async () => {
    const jwt = (sub, signature) =>
      ['{"alg":"HS256"}', JSON.stringify({ sub }), signature]
        .map((part) => Buffer.from(part).toString('base64url'))
        .join('.');
    const { host, a, b } = await signedIn({ token: jwt('ada', 'first') });
    const guest = { token: jwt('7', 'first') };
    await goOffline(fleet.a);
    await a.evaluate((guest) => {
      localStorage.clear();
      setTimeout(() => Object.assign(localStorage, guest), 300);
    }, guest);
    await b.evaluate((token) => localStorage.setItem('token', token), jwt('ada', 'second'));
    await expect.poll(() => storageOf(a)).toEqual(guest);
    await settle(fleet.b, fleet.a);
    await expect.poll(() => storageOf(b)).toEqual(guest);
    expect([await storageOf(a), await fleet.values(host)]).toEqual([guest, guest]);
  });

  test("M15: while a removal waits, another orb's new token stays out of that Chrome", async () => {
    const { host, a, b } = await signedIn({ token: TOKENS.access_token });
    await a.evaluate(() => localStorage.clear());
    await until(async () => (await fleet.a.status()).pending > 0);
    await b.evaluate(() => localStorage.setItem('token', 'at2f00d5eed0123456789'));
    await expectSignedOut(host, [b, a]);
    expect(JSON.stringify(await a.evaluate(() => storageEvents))).not.toContain('at2');
  });

  test('M15: a token that another tab writes back stays signed out', async () => {
    const { host, a, b } = await signedIn();
    const other = await openTab(fleet.a, fleet.site.url(host));
    await other.evaluate(() =>
      addEventListener(
        'storage',
        ({ key, oldValue, newValue }) => {
          if (newValue === null) setTimeout(() => localStorage.setItem(key, oldValue), 50);
        },
        { once: true },
      ),
    );
    await a.evaluate(() => localStorage.removeItem('refresh_token') ?? localStorage.removeItem('access_token'));
    await expectSignedOut(host, [b, a]);
  });
});

describe('a page that hides its token while it is open', () => {
  const ONE = { token: TOKENS.access_token };
  const hider = () => {
    let { token } = localStorage;
    localStorage.removeItem('token');
    const call = (path, method) => fetch(path, { method, headers: { authorization: token } });
    call('/api/me');
    addEventListener('pagehide', () => token && localStorage.setItem('token', token));
    window.logOut = () => call('/api/logout', 'POST').then(() => (token = undefined));
  };

  async function hiding() {
    const tabs = await signedIn(ONE);
    const app = await openTab(fleet.a, pageWith(tabs.host, hider));
    // One site's writes keep their order, so a later one shows that the removal has been judged.
    await app.evaluate(() => localStorage.setItem('later', 'yes'));
    await expect.poll(() => storageOf(tabs.b)).toHaveProperty('later');
    await tabs.b.evaluate(() => localStorage.removeItem('later'));
    await expect.poll(() => storageOf(app)).toEqual({});
    await settle(fleet.a, fleet.b);
    expect([await storageOf(tabs.b), await fleet.values(tabs.host)]).toEqual([ONE, ONE]);
    return { ...tabs, app };
  }

  test('M15: signs nobody out, and has its token again after a reload', async () => {
    const { host, a, b, app } = await hiding();
    await app.reload();
    expect(await app.evaluate(() => firstSeen)).toEqual(ONE);
    await app.goto('about:blank');
    await a.evaluate(() => localStorage.setItem('done', 'yes'));
    for (const page of [b, a]) await expect.poll(() => storageOf(page)).toEqual({ ...ONE, done: 'yes' });
    expect(await logOf(fleet, host)).not.toContain('signed-out');
  });

  test('M15: signs nobody out when it stores and removes the token in one moment, as it loads', async () => {
    const { host, b, app } = await hiding();
    const again = `() => { localStorage.token = '${ONE.token}'; (${hider})(); localStorage.done = 'yes'; }`;
    await openTab(fleet.a, pageWith(host, again));
    await expect.poll(() => storageOf(b)).toHaveProperty('done');
    expect([await storageOf(b), await storageOf(app)]).toEqual([{ ...ONE, done: 'yes' }, { done: 'yes' }]);
  });

  test('M15: signs every orb out with its logout', async () => {
    const { host, a, b, app } = await hiding();
    await app.evaluate(() => logOut());
    expect(await timeToSignOut(b, Date.now())).toBeLessThan(SPREAD_MS);
    await app.goto('about:blank');
    await expectSignedOut(host, [a, b]);
  });

  test('M15: stays signed in through requests that only look like a logout', async () => {
    const { host, b, app } = await hiding();
    await app.evaluate(async () => {
      await fetch('/icons/logout.svg');
      await fetch('/api/chat/sessions/42', { method: 'DELETE' });
      localStorage.setItem('done', 'yes');
    });
    await expect.poll(() => storageOf(b)).toEqual({ ...ONE, done: 'yes' });
    expect(await logOf(fleet, host)).not.toContain('signed-out');
  });

  test.each([
    ['closed', (app) => app.close()],
    ['left', (app) => app.goto('about:blank')],
    ['reloaded', (app) => app.reload()],
  ])('M15 M7: does not bring back a signed-out token when the last tab is %s', async (_name, leave) => {
    const { host, a, b, app } = await hiding();
    await a.close();
    await app.evaluate(() => addEventListener('pagehide', () => localStorage.setItem('left', 'yes')));
    await b.evaluate(() => fetch('/api/logout', { method: 'POST' }).then(() => localStorage.clear()));
    await expect.poll(() => fleet.values(host)).toEqual({});
    await settle(fleet.a);
    await leave(app);
    await expect.poll(() => storageOf(b)).toHaveProperty('left');
    await settle(fleet.a, fleet.b);
    expect([await storageOf(b), await fleet.values(host)]).toEqual([{ left: 'yes' }, { left: 'yes' }]);
    expect((await logOf(fleet, host)).filter((kind) => kind === 'signed-out')).toHaveLength(1);
  });
});

describe("a script's sign-out with no request", () => {
  const poller = () => {
    const authorization = `Bearer ${localStorage.access_token}`;
    setInterval(() => fetch('/api/feed', { headers: { authorization } }), 100);
    document.write('<button onclick="localStorage.clear()">Leave</button>');
  };

  test.each([
    ['a click', (page) => page.click('button')],
    ["a tool's script", (page) => page.evaluate(() => localStorage.clear())],
  ])(
    'M15: by %s right after the load spreads in 3 s, though the page polls on with the token',
    async (_name, leave) => {
      const { host, a, b } = await signedIn();
      await leave(await openTab(fleet.a, pageWith(host, poller)));
      expect(await timeToSignOut(b, Date.now())).toBeLessThan(SPREAD_MS);
      await expectSignedOut(host, [a, b]);
    },
  );

  const revoker = () => {
    const body = `token=${localStorage.refresh_token}`;
    localStorage.clear();
    fetch('/oauth/revoke', { method: 'POST', body });
  };
  const turnedAway = () => {
    const headers = { authorization: `Bearer ${localStorage.access_token}` };
    window.onload = () => {
      for (const path of ['/graphql', '/slow-graphql'])
        fetch(path, { method: 'POST', headers }).then(() => localStorage.clear());
    };
  };

  test.each([
    ['', '() => localStorage.clear()'],
    [', with a revocation,', revoker],
    [', after the first of two errors with status 200,', turnedAway],
  ])('M15: by a page as it loads%s spreads in 3 s', async (_name, script) => {
    const { host, a, b } = await signedIn();
    fleet.site.route('/slow-graphql', (_request, response) => sleep(400).then(() => response.end('{}')));
    await openTab(fleet.a, pageWith(host, script));
    expect(await timeToSignOut(b, Date.now())).toBeLessThan(SPREAD_MS);
    await expectSignedOut(host, [a, b]);
  });
});
