import { startPostgres } from '../support/postgres.ts';
import { startServer } from '../support/server.ts';
import { sampleInTurns } from './crossing.ts';
import { cpuMilliseconds, median, report, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';
import { flatOut, swarm, thousandOrbs } from './swarm.ts';

await withCleanUp(async (closing) => {
  const DATABASE_URL = await closing(await startPostgres()).newDatabase();
  const first = closing(await startServer({ DATABASE_URL }));
  const { client, token } = await first.addUser();
  const orbs = closing(await thousandOrbs(client));
  await flatOut(orbs);
  const before = cpuMilliseconds(first.process.pid);
  const { runs } = await sampleInTurns({ runs: () => flatOut(orbs) }, 3, 0);
  const count = runs.reduce((sum, run) => sum + run.count, 0);
  report('durable changes, one node, 1,000 orbs in 200 profiles', median(runs.map(({ rate }) => rate)), 'a second');
  report("the node's processor time for each", (1000 * (cpuMilliseconds(first.process.pid) - before)) / count, 'µs');

  const second = closing(await startServer({ DATABASE_URL, AMP_PROFILE_KEY_FILE: first.env.AMP_PROFILE_KEY_FILE }));
  const pairThrough = async (name, other) => {
    const { id } = await makeProfile(client, name, makeSites(20));
    const [[from], [to]] = [closing(await swarm(client, [id], 1)), closing(await swarm(other, [id], 1))];
    return () =>
      time(() => Promise.all([from.change(), new Promise((arrived) => Object.assign(to, { onUpdate: arrived }))]));
  };
  const times = await sampleInTurns(
    { same: await pairThrough('Same', client), other: await pairThrough('Other', second.client(token)) },
    200,
  );
  report('a change to an orb on another node', median(times.other), 'ms', {
    against: { what: 'on the same node', value: median(times.same) },
  });
});
