import { expect, test } from 'vitest';
import { World } from '../simulation/world.ts';
import { useFleet } from '../support/fleet.ts';

const { SOAK_KILLS = 8, SEED = 1 } = process.env;
const HOSTS = ['one.test', 'two.test', 'three.test'];
const fleet = useFleet(['a', 'b', 'c']);

const setCookies = (value) =>
  ['sid', 'remember'].map((name) => (value ? `${name}=${value}; HttpOnly` : `${name}=; Max-Age=0`));
const loginOf = (value) => value?.split('.')[0];

/** What the sites and their users do. A value is `<login>.<serial>`, so that it shows which login it belongs to. */
function actions(chance, ledger) {
  const load = (orb, host, path, value) => orb.request(fleet.site.url(host, path, { set: setCookies(value) }));
  const current = async (orb, host) => loginOf((await orb.cookieValues(host)).sid);
  return [
    async function signIn(orb, host) {
      if (await current(orb, host)) return;
      await load(orb, host, '/login', `L${chance.nextNumber()}.0`);
      ledger.signedIn.add(host);
    },
    async function rotate(orb, host) {
      await orb.request(fleet.site.url(host, '/rotate'));
    },
    async function signOut(orb, host) {
      if (!(await current(orb, host))) return;
      await load(orb, host, '/logout');
      ledger.signedOutOn.add(host);
    },
    async function write(orb, host) {
      const name = `note${chance.nextNumber()}`;
      const page = await orb.open(fleet.site.url(host));
      await page.evaluate((name) => {
        localStorage.setItem(`${name}-entry`, 'kept');
        document.cookie = `${name}=kept`;
      }, name);
      await orb.status();
      await page.close();
      ledger.written.push([host, name]);
    },
  ];
}

test(`D1 D2 M2 M7 M11: nothing is lost, mixed or brought back through ${SOAK_KILLS} kills (SEED=${SEED})`, {
  timeout: 0,
}, async () => {
  const { server, site } = fleet;
  const orbs = [fleet.a, fleet.b, fleet.c];
  const chance = new World(Number(SEED));
  const ledger = { written: [], ended: new Set(), signedIn: new Set(), signedOutOn: new Set() };
  const shown = ({ cookie }) => loginOf(/sid=([^;]+)/.exec(cookie)?.[1]);
  site.route('/logout', (request) => void ledger.ended.add(shown(request)));
  site.route('/rotate', (request, response) => {
    if (shown(request)) response.setHeader('set-cookie', setCookies(`${shown(request)}.${chance.nextNumber()}`));
  });

  const kills = [
    () => server.restart(),
    (orb) => orb.killAgent().then(() => orb.start()),
    // What a Chrome did in its last instant dies with it, so the agent has heard of it by now.
    (orb) => orb.status().then(() => orb.restartChrome()),
  ];

  async function check() {
    for (const orb of [...orbs, ...orbs]) await orb.arrive();
    for (const host of HOSTS) {
      const values = await fleet.values(host);
      for (const [, name] of ledger.written.filter(([where]) => where === host)) {
        expect([values[name], values[`${name}-entry`]], `${name} was lost`).toEqual(['kept', 'kept']);
      }
      expect(values.remember, 'a mixed sign-in').toBe(values.sid);
      expect(values.sid && ledger.ended.has(loginOf(values.sid)), `${values.sid} is back`).toBeFalsy();
      const mustBeIn = ledger.signedIn.has(host) && !ledger.signedOutOn.has(host);
      if (mustBeIn) expect(values.sid, 'a needless sign-out').toBeDefined();
      values.sid ? ledger.signedIn.add(host) : ledger.signedIn.delete(host);
      ledger.signedOutOn.delete(host);
      for (const orb of orbs) {
        const page = await orb.open(site.url(host));
        await expect.poll(() => orb.holds(page, host)).toEqual(values);
        await page.close();
      }
    }
  }

  for (let kill = 1; kill <= Number(SOAK_KILLS); kill++) {
    for (let step = 0; step < 4; step++) {
      const orb = chance.pick(orbs);
      if (chance.random() < 0.25) orb.line.state.isCut ? orb.line.mend() : orb.line.cut();
      await chance.pick(actions(chance, ledger))(orb, chance.pick(HOSTS));
    }
    await chance.pick(kills)(chance.pick(orbs));
    if (kill % 4 === 0 || kill === Number(SOAK_KILLS)) await check();
  }
  expect(Math.min(ledger.written.length, ledger.ended.size)).toBeGreaterThan(0);
});
