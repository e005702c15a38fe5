import { setTimeout as sleep } from 'node:timers/promises';
import { withDatabase } from '../support/database.ts';
import { startLine } from '../support/line.ts';
import { newOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { cross, sampleInTurns, writeWithoutPause } from './crossing.ts';
import { median, report, residentMegabytes, shareOfCore, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';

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
