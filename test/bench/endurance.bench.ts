import { setTimeout as sleep } from 'node:timers/promises';
import { newOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { writeWithoutPause } from './crossing.ts';
import { report, residentMegabytes, shareOfCore, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';

const MINUTES = Number(process.env.MINUTES ?? 1);

await withCleanUp(async (closing) => {
  const [server, site] = [closing(await startServer()), closing(await startSite())];
  const { client } = await server.addUser();
  await makeProfile(client, 'Work', makeSites(200));
  const orb = closing(await newOrb(client, { profile: 'Work' }));
  const { pid } = await orb.run('agent', '--detach');
  await (await orb.open(site.url('busy.test'))).evaluate(writeWithoutPause);
  const rotating = await orb.open(site.url('site-0.test'));
  await rotating.evaluate(() =>
    setInterval(() => fetch(`/refresh?set=${encodeURIComponent(`sid=${Math.random()}; HttpOnly`)}`), 200),
  );

  await sleep(60_000);
  const early = residentMegabytes(pid);
  report('The agent under 1,000 writes and 5 rotations a second', await shareOfCore(pid, MINUTES * 60), '% of a core');
  report(`The agent after ${MINUTES} more minutes`, residentMegabytes(pid), 'MB', {
    against: { what: 'after the first', value: early },
    atMost: 1.1,
  });
  report('Its peak', residentMegabytes(pid, 'VmHWM'), 'MB', { atMost: 100 });
});
