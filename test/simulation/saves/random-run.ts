import assert from 'node:assert/strict';
import { join } from 'node:path';
import { vi } from 'vitest';
import { World } from '../world.ts';
import { editName, KEYS } from './chrome.ts';
import { unflushed } from './disk.ts';
import { SavingOrb } from './orb.ts';
import { FakeServer } from './server.ts';

const STEPS = 40;
/** For each fault, about how many of the steps that it counts a save or restore has. */
const FAULTS = { crash: 24, 'full disk': 8, 'nearly full disk': 4, 'server away': 3, 'lost answer': 1 };

/** Two orbs edit, save, restart and suffer faults. `onEvent` hears of each notable event. */
export async function randomRun(seed, folder, onEvent) {
  const chance = new World(seed);
  const firstEdits = KEYS.map((key) => [key, { value: null }]);
  const profile = {
    server: new FakeServer(),
    firstEdits,
    edits: new Map(firstEdits),
    editsByValue: new Map(),
    onEvent,
  };
  const orbs = ['a', 'b'].map((name) => new SavingOrb(profile, join(folder, name)));
  unflushed.clear();

  const maybeFault = () => {
    const [kind, steps] = chance.pick(Object.entries(FAULTS));
    return chance.random() < 0.5 ? { kind, stepsLeft: Math.floor(chance.random() * steps) } : undefined;
  };
  const edit = (orb) => orb.edit(chance.pick(KEYS), chance.random() < 0.75 ? editName(chance.nextNumber()) : null);
  const damage = (orb) => {
    const path = chance.pick([...KEYS.map((key) => orb.chrome.fileOf(key)), orb.chrome.bucketList]);
    orb.damage(path, chance.pick([undefined, '', 'noise']));
  };
  const save = (orb) => orb.save(maybeFault());
  const start = (orb) => orb.start(maybeFault());
  const stop = (orb) => orb.stop(maybeFault());
  const visit = (orb) => orb.chrome.touch(orb.chrome.fileOf(chance.pick(KEYS)));
  const cutPower = (orb) => orb.cutPower();
  const flush = (orb) => orb.flush();
  const exclude = (orb) => chance.random() < 0.5 && orb.toggleExclusion();
  const whileRunning = [
    edit,
    edit,
    edit,
    edit,
    edit,
    save,
    save,
    save,
    start,
    stop,
    stop,
    visit,
    cutPower,
    flush,
    exclude,
  ];

  for (let step = 0; step < STEPS; step++) {
    const orb = chance.pick(orbs);
    const whileStopped = orb.isAtRest ? [start, save, damage, damage] : [start, start, save];
    await chance.pick(orb.isRunning ? whileRunning : whileStopped)(orb);
    for (const { reason } of orb.status.problems) onEvent(reason);
    vi.setSystemTime(Date.now() + 1);
  }

  // Once the faults end, every orb and a new one hold exactly what the server has.
  for (const orb of orbs) {
    if (!orb.isRunning) await orb.start();
    if (orb.excludesLoopback) orb.toggleExclusion();
    await orb.save();
  }
  for (const orb of orbs) {
    await orb.start();
    await orb.stop();
  }
  const values = KEYS.map((key) => profile.edits.get(key).value);
  for (const orb of [...orbs, new SavingOrb(profile, join(folder, 'new'))]) {
    await orb.start();
    assert.deepEqual(
      KEYS.map((key) => orb.chrome.read(key)),
      values,
      'the orbs did not converge',
    );
    assert.deepEqual(
      orb.status.problems.filter(({ reason }) => reason !== 'replaced'),
      [],
    );
  }
}
