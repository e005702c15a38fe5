import { randomBytes } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { BulkKey } from '../../server/crypto/bulk-key.ts';
import { SecretKey } from '../../server/crypto/secret-key.ts';
import { SaveTable } from '../../server/store/tables/saves.ts';
import { yieldAfterBytes } from '../../server/util/yield-after-bytes.ts';
import { bookmark } from '../support/units.ts';

test('however many transfers there are, one turn of the event loop does little for them, and each gets its share', async () => {
  const done = Array(30).fill(0);
  const transfers = done.map(async (_, n) => {
    for (; done[n] < 2 ** 21; done[n] += 2 ** 16) await yieldAfterBytes(2 ** 16);
  });
  const total = () => done.reduce((sum, bytes) => sum + bytes);
  for (let before = 0; before < done.length * 2 ** 21; before = total()) {
    await setImmediate();
    expect(total() - before).toBeLessThanOrEqual(2 ** 20);
    expect(Math.max(...done) - Math.min(...done)).toBeLessThanOrEqual(2 ** 19);
  }
  await Promise.all(transfers);
});

test('D5 a large unit is sealed and opened over several turns of the event loop', async () => {
  const counted = async (work) => {
    let [turns, isDone] = [0, false];
    const result = work.finally(() => (isDone = true));
    for (; !isDone; turns++) await setImmediate();
    expect(turns).toBeGreaterThanOrEqual(3);
    return result;
  };
  const query = { selectAll: () => query, where: () => query, execute: async () => rows };
  const table = new SaveTable({ selectFrom: () => query }, new SecretKey(), 'prf');
  const unit = { key: 'bookmark large', version: 'v', content: bookmark(2 ** 21) };
  const { rows } = await counted(table.prepare([], [unit], 1));
  expect((await counted(table.units([unit.key]))).get(unit.key)).toEqual({ ...unit, savedAt: 1 });
});

test('X2 chunks that are sealed and opened in turns come back whole, and only in their own place', async () => {
  const key = new BulkKey(randomBytes(32));
  const chunks = [2 ** 21, 2 ** 20 + 1, 0].map((size) => randomBytes(size));
  const seal = (bytes) => key.seal(bytes, 'here');
  const sealed = await Promise.all(chunks.map(seal));
  const openAll = (place) => Promise.all(sealed.map((bytes) => key.open(Buffer.from(bytes), place)));
  expect((await openAll('here')).map((bytes, n) => bytes.equals(chunks[n]))).toEqual([true, true, true]);
  expect(await openAll('there')).toEqual([undefined, undefined, undefined]);
});
