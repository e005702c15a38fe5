import { join } from 'node:path';
import { fromExtension, writeCookies } from '../../agent/chrome/cookie-jar.ts';
import { loadExtension, Watcher } from '../../agent/chrome/watcher.ts';
import { startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { startBareChrome } from './bare-chrome.ts';
import { cross, sampleInTurns } from './crossing.ts';
import { median, quantile, report, withCleanUp } from './measure.ts';
import { makeProfile, makeSites, storageStateOf } from './profiles.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 200);

async function barePair(closing, sites, url) {
  const chromes = [closing(await startBareChrome()), closing(await startBareChrome())];
  const contexts = await Promise.all(chromes.map((chrome) => chrome.context()));
  for (const context of contexts) await context.addCookies(storageStateOf(sites).cookies);
  const pages = contexts.map((context) => context.pages()[0]);
  for (const page of pages) await page.goto(url);
  return { chromes, contexts, pages };
}

for (const count of [20, 200]) {
  await withCleanUp(async (closing) => {
    const [server, site] = [closing(await startServer()), closing(await startSite())];
    const { client } = await server.addUser();
    const sites = makeSites(count);
    await makeProfile(client, 'Work', sites);
    const url = site.secureUrl('site-0.test');
    const orbs = [
      closing(await startOrb(client, { profile: 'Work' })),
      closing(await startOrb(client, { profile: 'Work' })),
    ];
    const pages = await Promise.all(orbs.map((orb) => orb.open(url)));

    const large = await Promise.all(orbs.map((orb) => orb.open(site.secureUrl('large.test'))));
    await large[0].evaluate(
      () => Array.from({ length: 5000 }, (_, index) => localStorage.setItem(`k${index}`, 'x'.repeat(1000))).length,
    );
    await large[1].waitForFunction(() => localStorage.length === 5000);

    // The floor: Chrome's cookie event, written straight into the other Chrome.
    const floor = await barePair(closing, sites, url);
    const [source, target] = floor.chromes;
    await Watcher.open(source.cdp, await loadExtension(source.cdp, join(source.folder, 'extension')), ({ change }) => {
      if (change && !change.removed) writeCookies(target.cdp, [fromExtension(change.cookie)]);
    });
    const samples = await sampleInTurns(
      {
        floor: () => cross(...floor.pages, 'cookie', 'plain'),
        'a cookie': () => cross(...pages, 'cookie', 'plain'),
        'a sign-in cookie': () => cross(...pages, 'cookie', 'auth'),
        'an entry': () => cross(...pages, 'entry', 'plain'),
        'a token entry': () => cross(...pages, 'entry', 'access_token'),
        large: () => cross(...large, 'entry', 'plain'),
      },
      ROUNDS,
    );

    const peer = await barePair(closing, sites, url);
    const carry = async () => peer.contexts[1].addCookies(await peer.contexts[0].cookies());
    const { playwright } = await sampleInTurns(
      { playwright: () => cross(...peer.pages, 'cookie', 'plain', carry) },
      20,
      3,
    );

    const { floor: floorSamples, large: largeSamples, ...ours } = samples;
    const against = { what: 'the floor', value: median(floorSamples) };
    report(`${count} sites, the floor, p99`, quantile(floorSamples, 0.99), 'ms', { against });
    for (const [what, times] of Object.entries(ours)) {
      report(`${count} sites, ${what}, median`, median(times), 'ms', { against, atMost: 3 });
      report(`${count} sites, ${what}, median`, median(times), 'ms', {
        against: { what: 'Playwright', value: median(playwright) },
        atMost: 0.5,
      });
      report(`${count} sites, ${what}, p99`, quantile(times, 0.99), 'ms', { against, atMost: 10 });
    }
    report(`${count} sites, an entry beside 5 MB`, median(largeSamples), 'ms', {
      against: { what: 'an empty origin', value: median(ours['an entry']) },
      atMost: 2,
    });
  });
}
