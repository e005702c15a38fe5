import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { startServer } from '../support/server.ts';
import { cpuMilliseconds, report, residentMegabytes, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';
import { swarm } from './swarm.ts';

const [USERS, PROFILES, ORBS_EACH, SITES] = [4, 1000, 5, 20];
const IDLE_MS = 20_000;

/** As the agent does it: doubling from 100 ms to 5 seconds, with jitter. */
async function reconnect(orb) {
  for (let delay = 100; ; delay = Math.min(5000, delay * 2)) {
    await sleep(delay * (0.5 + Math.random() / 2));
    if (await orb.connect().catch(() => false)) return;
  }
}

await withCleanUp(async (closing) => {
  const server = closing(await startServer());
  const orbs = [];
  for (let user = 0; user < USERS; user++) {
    const { client } = await server.addUser();
    const { id } = await makeProfile(client, 'Original', makeSites(SITES));
    const fork = async (_, index) => (await client.forkProfile(id, { name: `Copy-${index}` })).id;
    const copies = await pMap(Array.from({ length: PROFILES / USERS }), fork, { concurrency: 4 });
    orbs.push(...closing(await swarm(client, copies, ORBS_EACH)));
  }
  const peak = () => residentMegabytes(server.process.pid, 'VmHWM');
  report(`${orbs.length} orbs fetch ${PROFILES} profiles of ${SITES} sites, peak memory`, peak(), 'MB', {
    atMost: 500,
  });

  await server.kill();
  const ms = await time(() => Promise.all([server.start(), ...orbs.map(reconnect)]));
  report('all in step again after kill -9', ms / 1000, 's', { atMost: 15 });
  report('peak memory of that', peak(), 'MB', { atMost: 500 });

  await sleep(2000);
  const before = cpuMilliseconds(server.process.pid);
  await sleep(IDLE_MS);
  report('idle with all connected', (100 * (cpuMilliseconds(server.process.pid) - before)) / IDLE_MS, '% of a core');
  report('memory then', residentMegabytes(server.process.pid), 'MB');
});
