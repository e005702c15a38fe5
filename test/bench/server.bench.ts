import { setTimeout as sleep } from 'node:timers/promises';
import { startServer } from '../support/server.ts';
import { entry, orbOn } from '../support/wire-orb.ts';
import { sampleInTurns } from './crossing.ts';
import { cpuMilliseconds, median, quantile, report, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';
import { bareSwarm, swarm } from './swarm.ts';

const RUN_MS = 2000;

/** Every orb sends its next change as soon as the last is acknowledged. */
async function flatOut(orbs) {
  const latencies = [];
  const end = performance.now() + RUN_MS;
  const write = async (orb) => {
    while (performance.now() < end) latencies.push(await orb.change());
  };
  const ms = await time(() => Promise.all(orbs.map(write)));
  return { rate: latencies.length / (ms / 1000), count: latencies.length, p99: quantile(latencies, 0.99) };
}

/** Changes fall due at a fixed rate, and each one's time counts from then. Returns the p99. */
async function paced(orbs, rate) {
  const latencies = [];
  const [began, gap] = [performance.now(), 1000 / rate];
  const write = async (_orb, index) => {
    // Neighbours share a profile, so they take their turns far apart.
    const orb = orbs[(index * 7) % orbs.length];
    for (let due = began + index * gap; due < began + RUN_MS; due += orbs.length * gap) {
      if (due > performance.now()) await sleep(due - performance.now());
      await orb.change();
      latencies.push(performance.now() - due);
    }
  };
  await Promise.all(orbs.map(write));
  return quantile(latencies, 0.99);
}

/** Milliseconds from one orb's change until the last of them has it. */
async function fanOut(orbs) {
  await sleep(5);
  const arrivals = orbs.map((orb) => new Promise((arrived) => Object.assign(orb, { onUpdate: arrived })));
  return time(() => Promise.all([orbs[0].change(), ...arrivals]));
}

await withCleanUp(async (closing) => {
  const server = closing(await startServer());
  const { client } = await server.addUser();
  const profileIds = [];
  for (let index = 0; index < 200; index++)
    profileIds.push((await makeProfile(client, `Load-${index}`, makeSites(5))).id);
  const [ours, bare] = [closing(await swarm(client, profileIds, 5)), closing(await bareSwarm('commit', 1000))];

  const measured = async () => {
    const before = cpuMilliseconds(server.process.pid);
    const run = await flatOut(ours);
    return { ...run, cpu: (1000 * (cpuMilliseconds(server.process.pid) - before)) / run.count };
  };
  const runs = await sampleInTurns({ bare: () => flatOut(bare), ours: measured }, 3, 1);
  const typical = (way, figure) => median(runs[way].map((run) => run[figure]));
  const floor = typical('bare', 'rate');
  report('durable changes, 1,000 orbs in 200 profiles', typical('ours', 'rate'), 'a second', {
    against: { what: 'a bare server', value: floor },
    atLeast: 2,
  });
  report("the server's processor time for each", typical('ours', 'cpu'), 'µs');
  report('p99, flat out', typical('ours', 'p99'), 'ms', {
    against: { what: 'a bare server', value: typical('bare', 'p99') },
  });
  const rate = Math.min(2 * floor, 0.7 * typical('ours', 'rate'));
  report(`p99 at ${Math.round(rate)} a second`, await paced(ours, rate), 'ms', { atMost: 100 });

  const crowd = await makeProfile(client, 'Crowd', makeSites(20));
  const [hundred, bareHundred] = [
    closing(await swarm(client, [crowd.id], 100)),
    closing(await bareSwarm('broadcast', 100)),
  ];
  const times = await sampleInTurns({ bare: () => fanOut(bareHundred), ours: () => fanOut(hundred) }, 300, 50);
  report('one change to 100 orbs', median(times.ours), 'ms', {
    against: { what: 'a bare broadcast', value: median(times.bare) },
    atMost: 2,
  });

  // Its socket is filled first, so that all that follows piles up in the server.
  const clogged = await makeProfile(client, 'Clogged', makeSites(20));
  const [deaf, filler] = [closing(await orbOn(client, 'Clogged')), closing(await orbOn(client, 'Clogged'))];
  deaf.socket.pause();
  for (let round = 0; round < 10; round++)
    await filler.write(entry('large.test', 'blob', `${round}`.padEnd(2 ** 20, 'x')));
  await filler.close();
  const calm = await makeProfile(client, 'Calm', makeSites(20));
  const groups = [closing(await swarm(client, [clogged.id], 5)), closing(await swarm(client, [calm.id], 5))];
  const { beside, without } = await sampleInTurns(
    { beside: () => fanOut(groups[0]), without: () => fanOut(groups[1]) },
    600,
  );
  if (!(await client.getThread(deaf.id)).online)
    throw new Error('The orb that never reads was dropped before the end.');
  report('p99 beside an orb that never reads', quantile(beside, 0.99), 'ms', {
    against: { what: 'without one', value: quantile(without, 0.99) },
    atMost: 1.5,
  });
});
