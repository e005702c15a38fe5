import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { scratchFolder } from '../support/tools.ts';

const disk = vi.hoisted(() => ({ isRefusing: false, extraMs: 0, nowMs: 0, writes: { direct: 0, cached: 0 } }));

vi.mock('node:fs', async (original) => {
  const real = await original();
  const openSync = (path, flags, mode) => {
    const isDirect = flags & real.constants.O_DIRECT;
    if (isDirect && disk.isRefusing) throw Object.assign(new Error('invalid argument'), { code: 'EINVAL' });
    disk.writes[isDirect ? 'direct' : 'cached']++;
    disk.nowMs += 1 + (isDirect ? disk.extraMs : 0);
    return real.openSync(path, flags, mode);
  };
  return { ...real, openSync };
});
afterEach(() => vi.restoreAllMocks());

/** Writes a file of 50 pieces, last one first, from this place in a room. */
async function writePieces(conditions, { offset = 0, tail = 0 } = {}) {
  vi.resetModules();
  const { writeAt } = await import('../../agent/disk/write-at.ts');
  const { withChunkRoom } = await import('../../shared/buffers.ts');
  Object.assign(disk, { isRefusing: false, extraMs: 0, writes: { direct: 0, cached: 0 } }, conditions);
  vi.spyOn(performance, 'now').mockImplementation(() => disk.nowMs);
  const [path, size] = [join(scratchFolder(), 'file'), 2 ** 18];
  const contents = randomBytes(50 * size + tail);
  await withChunkRoom(async (room) => {
    for (let n = 49; n >= 0; n--) {
      const piece = contents.subarray(n * size, n === 49 ? undefined : (n + 1) * size);
      await writeAt(path, Buffer.from(room, offset, piece.length).fill(piece), n * size);
    }
  });
  expect(readFileSync(path).equals(contents)).toBe(true);
  return disk.writes;
}

test('a slow disk gets few of the writes of a restore', async () => {
  const { direct, cached } = await writePieces({ extraMs: 100 });
  expect([direct, cached >= 48]).toEqual([2, true]);
});

test('a disk that keeps up gets most of them, and the end of a file that is no whole page arrives too', async () => {
  expect((await writePieces({}, { tail: 77 })).direct).toBeGreaterThanOrEqual(40);
});

test.each([
  ['on a file system that refuses direct writes', { isRefusing: true }, {}],
  ['from bytes that do not start on a page', {}, { offset: 1 }],
])('a file is written whole %s', async (_, conditions, place) => {
  expect(await writePieces(conditions, place)).toEqual({ direct: 0, cached: 50 });
});
