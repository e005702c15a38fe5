import { chromium } from 'playwright-core';
import { findChrome } from '../../agent/chrome/find.ts';
import { startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { CHROME_ARGS } from '../support/site.ts';
import { timeBareStart } from './bare-chrome.ts';
import { sampleInTurns } from './crossing.ts';
import { median, report, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites, storageStateOf } from './profiles.ts';

async function timePlaywright(sites) {
  let browser;
  const ms = await time(async () => {
    browser = await chromium.launch({ executablePath: findChrome(process.env.AMP_PROFILE_CHROME), args: CHROME_ARGS });
    await (await browser.newContext({ storageState: storageStateOf(sites) })).newPage();
  });
  await browser.close();
  return ms;
}

await withCleanUp(async (closing) => {
  const { client } = await closing(await startServer()).addUser();
  const profiles = {
    1: makeSites(1),
    20: makeSites(20),
    200: makeSites(200),
    2000: makeSites(2000, { cookies: (at) => 1 + (at % 2) }),
  };
  for (const [count, sites] of Object.entries(profiles)) await makeProfile(client, `Sites-${count}`, sites);
  const orb = closing(await startOrb(client, {}));

  const use = async (count) => {
    const ms = await time(() => orb.run('use', `Sites-${count}`));
    await orb.run('none');
    return ms;
  };
  const ways = Object.fromEntries(Object.keys(profiles).map((count) => [count, () => use(count)]));
  const samples = await sampleInTurns({ bare: timeBareStart, ...ways }, 7, 1);
  const ours = (count) => median(samples[count]);

  const bare = { what: 'a bare Chrome start', value: median(samples.bare) };
  for (const [count, atLeast] of [[1], [20, 2], [200, 15]]) {
    report(`use, ${count} sites`, ours(count), 'ms', { against: bare, atMost: 4 });
    const playwright = await timePlaywright(profiles[count]);
    report(`Playwright, ${count} sites`, playwright, 'ms', { against: { what: 'use', value: ours(count) }, atLeast });
  }
  report('use, 2,000 sites', ours(2000), 'ms', { against: { what: '200 sites', value: ours(200) }, atMost: 2 });
});
