import { setTimeout as sleep } from 'node:timers/promises';
import { startServer } from '../support/server.ts';
import { entry, orbOn } from '../support/wire-orb.ts';
import { sampleInTurns } from './crossing.ts';
import { cpuMilliseconds, median, quantile, report, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';
import { bareSwarm, flatOut, RUN_MS, swarm, thousandOrbs } from './swarm.ts';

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
  const [ours, bare] = [closing(await thousandOrbs(client)), closing(await bareSwarm('commit', 1000))];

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
  for (const rate of [floor, 2 * floor]) {
    const { p99 } = await sampleInTurns({ p99: () => paced(ours, rate) }, 3, 0);
    report(`p99 at a steady ${Math.round(rate)} a second`, median(p99), 'ms', { atMost: 100 });
  }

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
