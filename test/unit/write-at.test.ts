import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { scratchFolder } from '../support/tools.ts';

const disk = vi.hoisted(() => ({ nowMs: 0 }));

vi.mock('node:fs', async (original) => {
  const real = await original();
  const openSync = (path, flags, mode) => {
    const isDirect = flags & real.constants.O_DIRECT;
    if (isDirect && disk.isRefusing) throw Object.assign(new Error('invalid argument'), { code: 'EINVAL' });
    disk.writes[isDirect ? 'direct' : 'cached']++;
    if (isDirect) disk.nowMs += disk.delaysMs.shift() ?? 0.5;
    return real.openSync(path, flags, mode);
  };
  return { ...real, openSync };
});
afterEach(() => vi.restoreAllMocks());

/** Writes a file of 50 pieces, last one first, from this place in a room. */
async function writePieces(conditions, { offset = 0, tail = 0 } = {}) {
  vi.resetModules();
  const { writeAt } = await import('../../agent/chrome-files/write-at.ts');
  const { withChunkRoom } = await import('../../shared/buffers.ts');
  Object.assign(disk, { isRefusing: false, delaysMs: [], writes: { direct: 0, cached: 0 } }, conditions);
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

test('a disk that keeps up gets every large write, and the end of a file that is no whole page arrives too', async () => {
  expect(await writePieces({}, { tail: 77 })).toEqual({ direct: 50, cached: 1 });
});

test('a slow disk is left alone', async () => {
  expect(await writePieces({ delaysMs: Array(50).fill(40) })).toEqual({ direct: 2, cached: 48 });
});

test('a disk that was slow once is tried again', async () => {
  expect(await writePieces({ delaysMs: [51] })).toEqual({ direct: 42, cached: 8 });
});

test.each([
  ['on a file system that refuses direct writes', { isRefusing: true }, {}],
  ['from bytes that do not start on a page', {}, { offset: 1 }],
])('a file is written whole %s', async (_, conditions, place) => {
  expect(await writePieces(conditions, place)).toEqual({ direct: 0, cached: 50 });
});
