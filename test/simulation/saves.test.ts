import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { randomRun } from './saves/random-run.ts';

// The reader of stores sets this too, but here the fake Chrome opens a database before that is imported.
vi.hoisted(() => Object.assign(process.env, { SQLITE_USE_URI: '1' }));
vi.mock('node:fs', async (original) => (await import('./saves/disk.ts')).faultyFs(await original()));
// Work on other threads would end in an order that the seed does not decide.
vi.mock('snappy', async (original) => {
  const { compressSync, uncompressSync } = await original();
  return { compressSync, uncompressSync, uncompress: async (bytes) => uncompressSync(bytes) };
});

const { SEED, SEEDS = 1200 } = process.env;
/** Each of these has shown a fault. */
const FOUND_FAULTS = [85, 184, 251, 1148];
// These runs use real files, so they are fewer than those of live sync.
const seeds = SEED
  ? [Number(SEED)]
  : [...FOUND_FAULTS, ...Array.from({ length: Math.ceil(SEEDS / 12) }, (_, index) => index + 1)];
const EVENTS = ['saved change', 'saved deletion', 'crash', 'full disk', 'server away', 'lost answer'];
const PROBLEMS = ['lost', 'replaced', 'save_failed', 'restore_failed'];

test('S3 to S7 L5 D1 D2: no fault loses a saved change or turns missing data into a deletion, and orbs converge', {
  timeout: 0,
}, async () => {
  // With the clock far ahead, no file is new enough for a snapshot to wait for its stamp.
  vi.useFakeTimers({ toFake: ['Date', 'setTimeout'], now: Date.UTC(2100, 0, 1) });
  const root = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'amp-profile-test-'));
  onTestFinished(() => {
    vi.useRealTimers();
    rmSync(root, { recursive: true });
  });
  const seen = new Set();
  for (const seed of seeds) {
    await randomRun(seed, join(root, String(seed)), (event) => seen.add(event)).catch((cause) =>
      Promise.reject(new Error(`Failed with SEED=${seed}: ${cause.message}`, { cause })),
    );
    rmSync(join(root, String(seed)), { recursive: true });
  }
  // The checks mean nothing unless the runs reach all of these.
  if (!SEED) expect([...seen]).toEqual(expect.arrayContaining([...EVENTS, ...PROBLEMS]));
});
