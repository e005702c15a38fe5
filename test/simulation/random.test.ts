import { expect, test } from 'vitest';
import { randomRun } from './random-run.ts';

const { SEED, SEEDS = 1200 } = process.env;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Number(SEEDS) }, (_, index) => index + 1);

test('M2 M6 M7 M11 M12 L4 D1: orbs converge with no mixed sign-in, resurrection, echo or loss', {
  timeout: 0,
}, async () => {
  const runs = [];
  for (const seed of seeds) {
    const run = await randomRun(seed).catch((cause) =>
      Promise.reject(new Error(`Failed with SEED=${seed}: ${cause.message}`, { cause })),
    );
    runs.push({ signedOut: run.ended.size > 0, signedIn: !!run.values.sid });
  }
  // The checks mean nothing unless runs reach both ends.
  if (!SEED)
    for (const end of ['signedOut', 'signedIn'])
      expect(runs.filter((run) => run[end]).length).toBeGreaterThan(seeds.length / 4);
});
