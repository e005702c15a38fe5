import { setTimeout as sleep } from 'node:timers/promises';
import { withDatabase } from '../support/database.ts';
import { startLine } from '../support/line.ts';
import { newOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { startBareChrome } from './bare-chrome.ts';
import { cross, sampleInTurns, writeWithoutPause } from './crossing.ts';
import { median, report, residentMegabytes, shareOfCore, withCleanUp } from './measure.ts';
import { makeProfile, makeSites, storageStateOf } from './profiles.ts';

const RESOURCES = [
  ['svg', 'image/svg+xml', '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><circle r="4"/></svg>'],
  ['js', 'text/javascript', 'window.count = (window.count ?? 0) + 1'],
  ['css', 'text/css', 'body { margin: 1px }'],
];

/** Milliseconds from a put in one page until a read in the other returns it. */
async function crossRecord(from, to) {
  const token = String(Math.random());
  const arrival = to.evaluate(async (token) => {
    while ((await get('session'))?.token !== token) await new Promise((again) => setTimeout(again, 4));
    return Date.now();
  }, token);
  await sleep(600);
  const sent = await from.evaluate((token) => [Date.now(), put('session', { token })][0], token);
  return (await arrival) - sent;
}

await withCleanUp(async (closing) => {
  const [server, site] = [closing(await startServer()), closing(await startSite())];
  const { client } = await server.addUser();
  const sites = makeSites(200);
  await makeProfile(client, 'Work', sites);
  const line = closing(await startLine(server.port));
  const orbs = [
    closing(await newOrb(client, { profile: 'Work' }, { url: line.url })),
    closing(await newOrb(client, { profile: 'Work' })),
  ];
  for (const orb of orbs) await orb.run('agent', '--detach');
  const { pid } = await orbs[0].inStep();

  line.cut();
  await orbs[0].until({ connected: false });
  line.mend().bytes = 0;
  await orbs[0].inStep();
  report('A reconnect with nothing changed', line.state.bytes, 'bytes', {
    against: { what: 'the profile', value: JSON.stringify([...sites]).length },
    atMost: 0.01,
  });

  await sleep(5000);
  report('The idle agent', await shareOfCore(pid, 20), '% of a core', { atMost: 1 });
  report('The idle agent', residentMegabytes(pid), 'MB', { atMost: 100 });

  const resource = (at) =>
    [`<img src="/${at}.svg">`, `<script src="/${at}.js"></script>`, `<link rel="stylesheet" href="/${at}.css">`][
      at % 3
    ];
  const html = Array.from({ length: 100 }, (_, at) => resource(at)).join('');
  site.route('/heavy', (_request, response) => response.setHeader('content-type', 'text/html').end(html));
  for (let at = 0; at < 100; at++)
    for (const [ending, type, body] of RESOURCES)
      site.route(`/${at}.${ending}`, (_request, response) =>
        response.setHeader('content-type', type).setHeader('cache-control', 'no-store').end(body),
      );
  const heavy = site.url('site-1.test', '/heavy');
  const bare = await startBareChrome();
  await (await bare.context()).addCookies(storageStateOf(sites).cookies);
  const [ours, theirs] = [await orbs[0].open(heavy), await (await bare.context()).newPage()];
  const load = (page) => () =>
    page.goto(heavy).then(() => page.evaluate(() => performance.getEntriesByType('navigation')[0].loadEventStart));
  const loads = await sampleInTurns({ ours: load(ours), theirs: load(theirs) }, 40, 5);
  await Promise.all([bare.close(), ours.close()]);
  report('A page with 100 resources', median(loads.ours), 'ms', {
    against: { what: 'bare Chrome', value: median(loads.theirs) },
    atMost: 1.2,
  });

  const pages = await Promise.all(orbs.map((orb) => orb.open(site.secureUrl('site-0.test'))));
  const signIn = async () =>
    median((await sampleInTurns({ times: () => cross(...pages, 'cookie', 'auth') }, 100)).times);
  const quiet = await signIn();
  const busy = await orbs[0].open(site.url('busy.test'));
  await busy.evaluate(writeWithoutPause);
  await sleep(3000);
  report('A sign-in beside 1,000 writes a second', await signIn(), 'ms', {
    against: { what: 'alone', value: quiet },
    atMost: 2,
  });
  await busy.close();

  await Promise.all(pages.map(withDatabase));
  report(
    'An IndexedDB record, median',
    median((await sampleInTurns({ times: () => crossRecord(...pages) }, 20, 2)).times),
    'ms',
    { atMost: 100 },
  );
  await pages[0].evaluate(async () => {
    await inStore('notes', (store) =>
      Array.from({ length: 100_000 }, (_, at) => store.put({ at, text: 'x'.repeat(100) }, `note-${at}`)).at(-1),
    );
    const database = await openDatabase();
    const write = () => {
      const transaction = database.transaction('notes', 'readwrite');
      transaction.objectStore('notes').put({ at: Date.now() }, `note-${Math.floor(Math.random() * 100_000)}`);
      transaction.oncomplete = write;
    };
    write();
  });
  await sleep(3000);
  report('The agent beside 100,000 records that are written without pause', await shareOfCore(pid, 20), '% of a core', {
    atMost: 5,
  });
});
