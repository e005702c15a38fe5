import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { orbOn } from '../support/wire-orb.ts';
import { startBareChrome } from './bare-chrome.ts';
import { cross, sampleInTurns } from './crossing.ts';
import { serveHeavyPage, timeLoad } from './heavy-page.ts';
import { median, report, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites, storageStateOf } from './profiles.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 60);
/** Long enough for the machine to fall idle. */
const REST_MS = 100;

/** For a page: milliseconds from asking for a renewal until the answer has been read. */
async function renew() {
  const began = performance.now();
  const body = new URLSearchParams({ grant_type: 'refresh_token', ...JSON.parse(localStorage.session) });
  const tokens = await (await fetch('/oauth/token', { method: 'POST', body })).text();
  const ms = performance.now() - began;
  localStorage.session = tokens;
  return ms;
}

/** Milliseconds from a page's removal of its token until another orb's page hears of it. */
async function signOut(from, to, path) {
  await cross(from, to, 'entry', 'access_token');
  const arrival = to.evaluate(
    () =>
      new Promise((done) =>
        addEventListener('storage', () => done(performance.timeOrigin + performance.now()), { once: true }),
      ),
  );
  await sleep(REST_MS);
  const removed = await from.evaluate(async (path) => {
    if (path) await fetch(path, { method: 'POST' }).then((response) => response.text());
    localStorage.removeItem('access_token');
    return performance.timeOrigin + performance.now();
  }, path);
  return (await arrival) - removed;
}

await withCleanUp(async (closing) => {
  const [server, site] = [closing(await startServer()), closing(await startSite())];
  const { client } = await server.addUser();
  const sites = makeSites(200);
  await makeProfile(client, 'Work', sites);
  serveHeavyPage(site);
  const newTokens = () => JSON.stringify({ refresh_token: randomUUID() });
  site.route('/oauth/token', (_request, response) =>
    response.setHeader('content-type', 'application/json').end(newTokens()),
  );

  const orb = closing(await startOrb(client, { profile: 'Work' }));
  const bare = closing(await startBareChrome());
  const context = await bare.context();
  await context.addCookies(storageStateOf(sites).cookies);
  const [ours, theirs] = [await orb.open('about:blank'), await context.newPage()];
  for (const page of [ours, theirs]) {
    await page.goto(site.url('session.test', '/login', { set: 'sid=1; HttpOnly' }));
    await page.goto(site.url('token.test'));
    await page.evaluate((tokens) => localStorage.setItem('session', tokens), newTokens());
  }
  await orb.inStep();

  for (const [host, what, atMost] of [
    ['plain.test', 'no sign-in', 1.2],
    ['session.test', 'a session cookie', 1.2],
    ['token.test', 'a single-use token', 1.4],
  ]) {
    const load = (page) => () => sleep(REST_MS).then(() => timeLoad(page, site.url(host, '/heavy')));
    const loads = await sampleInTurns({ ours: load(ours), theirs: load(theirs) }, ROUNDS, 5);
    const against = { what: 'bare Chrome', value: median(loads.theirs) };
    report(`A page with 100 resources, on a site with ${what}`, median(loads.ours), 'ms', { against, atMost });
  }

  const wire = closing(await orbOn(client, 'Work'));
  const askForLease = () => {
    const [id, subject] = [randomUUID(), randomUUID()];
    const lease = { id, subject, token: subject };
    wire.send({ type: 'lease', profileId: wire.assignment.profile.id, site: 'site-0.test', lease });
    return wire.next('leased');
  };
  const rested = (work) => () => sleep(REST_MS).then(work);
  const renewals = await sampleInTurns(
    {
      ours: rested(() => ours.evaluate(renew)),
      theirs: rested(() => theirs.evaluate(renew)),
      roundTrip: rested(() => time(askForLease)),
    },
    ROUNDS,
  );
  const [cost, roundTrip] = [median(renewals.ours) - median(renewals.theirs), median(renewals.roundTrip)];
  report('A renewal in bare Chrome', median(renewals.theirs), 'ms');
  report('A round trip to the server', roundTrip, 'ms');
  report('What holding adds to an uncontended renewal, beyond that', cost - roundTrip, 'ms', { atMost: 10 });

  const other = closing(await startOrb(client, { profile: 'Work' }));
  const open = (host) => Promise.all([orb, other].map((each) => each.open(site.url(host))));
  const [withRequest, without] = [await open('out.test'), await open('quiet.test')];
  const signOuts = await sampleInTurns(
    { write: () => cross(...withRequest, 'entry', 'id_token'), logout: () => signOut(...withRequest, '/logout') },
    ROUNDS,
  );
  report('A sign-out with a logout request', median(signOuts.logout), 'ms', {
    against: { what: 'a new token', value: median(signOuts.write) },
  });
  const { times } = await sampleInTurns({ times: () => signOut(...without) }, 5, 0);
  report('A sign-out with no request', median(times), 'ms', { atMost: 3000 });
});
