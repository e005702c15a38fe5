import { afterEach, expect, test, vi } from 'vitest';
import { choose } from '../../agent/orb/choose.ts';
import { Machine, SimAgent } from './sim-life-cycle.ts';
import { World } from './world.ts';

const { SEED, SEEDS = 1200 } = process.env;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Math.ceil(SEEDS / 3) }, (_, index) => index + 1);
const PROFILES = ['work', 'home', null];

afterEach(() => vi.useRealTimers());

function startAgent(machine) {
  const agent = new SimAgent(machine);
  machine.agent = agent;
  // As in the daemon, an agent that cannot take its home over ends.
  agent.adopted.then(
    () => agent.lifeCycle.converge().catch(() => {}),
    () => agent.die(),
  );
}

async function use(machine, choice) {
  const { agent } = machine;
  if (agent.isBusy) return;
  agent.isBusy = true;
  await agent.adopted.catch(() => {});
  // What the user gives up with `--discard` is no loss.
  const profiles = Object.create(agent.profiles, {
    discard: { value: () => agent.profiles.discard({ isByUser: true }) },
  });
  await choose({ ...agent, profiles }, agent.lifeCycle, choice).catch(() => {});
  agent.isBusy = false;
}

async function stop(machine) {
  const { agent } = machine;
  await agent.lifeCycle.stop();
  if (agent.isDead) return;
  machine.check(!machine.chrome, 'Chrome was still running after `stop`');
  agent.die();
}

async function randomRun(seed) {
  vi.useFakeTimers({ now: 0 });
  const world = new World(seed);
  const [random, pick] = [() => world.random(), (list) => world.pick(list)];
  const machine = new Machine(random);
  const { faults } = machine;
  const events = [
    ...Array(4).fill(() => machine.write()),
    () => machine.assign(pick(PROFILES)),
    () => machine.assign(pick(PROFILES), { acceptsLastChanges: random() < 0.5 }),
    () => void use(machine, { profile: pick(PROFILES), discard: random() < 0.3 }),
    () => machine.crashChrome(),
    // Only the page that watches Chrome crashes.
    () => machine.chrome?.onLost?.(),
    () => machine.agent.die(),
    () => void stop(machine),
    ...Array(2).fill(() => (faults[pick(Object.keys(faults))] = random() < 0.6)),
    () => Object.keys(faults).map((fault) => (faults[fault] = false)),
  ];

  startAgent(machine);
  for (let step = 0; step < 60; step++) {
    if (!machine.agent.isDead) pick(events)();
    else if (random() < 0.5) startAgent(machine);
    else pick([() => machine.write(), () => machine.assign(pick(PROFILES))])();
    // Now and then a fault outlasts the time allowed for a final upload.
    const isLong = machine.agent.lifeCycle.state.is === 'leaving' && random() < 0.03;
    await vi.advanceTimersByTimeAsync(isLong ? 11 * 60_000 : pick([0, 30, 200, 1000, 3000]));
  }

  for (const fault of Object.keys(faults)) faults[fault] = false;
  await vi.advanceTimersByTimeAsync(45_000);
  if (machine.agent.isDead) startAgent(machine);
  await vi.advanceTimersByTimeAsync(15_000);
  const { lifeCycle, lastReport } = machine.agent;
  const { profile, generation } = machine.assignment;
  expect(machine.violations).toEqual([]);
  expect([lifeCycle.isReady, machine.chrome?.folder?.id, machine.trash]).toEqual([true, profile?.id, undefined]);
  expect(lastReport).toEqual({ type: 'state', generation, holds: profile?.id ?? null, ready: true });

  machine.write();
  await Promise.all([stop(machine), vi.advanceTimersByTimeAsync(15_000)]);
  expect([machine.violations, machine.folder?.queue ?? [], machine.folder?.unsaved ?? []]).toEqual([[], [], []]);
  vi.clearAllTimers();
  return machine.counts;
}

test('P3 P4 D2 D8 G2: through crashes, full disks and lost answers, an orb ends up on its profile and hides no loss', {
  timeout: 0,
}, async () => {
  const totals = {};
  for (const seed of seeds) {
    const counts = await randomRun(seed).catch((cause) =>
      Promise.reject(Object.assign(cause, { message: `Failed with SEED=${seed}: ${cause.message}` })),
    );
    for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  }
  // The checks mean nothing unless the runs reach each of these.
  if (!SEED) for (const [name, total] of Object.entries(totals)) expect(total, name).toBeGreaterThan(0);
});
