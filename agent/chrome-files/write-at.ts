import { closeSync, constants, openSync, write } from 'node:fs';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import { PAGE_BYTES } from '../../shared/buffers.ts';
import { withFile, writeAll } from '../util/files.ts';

// In a virtual machine, finding free memory for the page cache can take five times as long as writing straight to the
// disk. So large writes go there for as long as it keeps up. One that has fallen behind is tried again now and then.

/** What a megabyte adds to the time that the disk may take. */
const EARNED_MS = { direct: 4, cached: 0.5 };
const MAX_CREDIT_MS = 50;
/** Handing a smaller write to another thread takes longer than doing it. */
const LARGE_BYTES = 2 ** 18;
const FLAGS = constants.O_WRONLY | constants.O_CREAT;

const disk = { creditMs: MAX_CREDIT_MS, chargedUntil: 0 };
/** Two threads that fill one file's cache only spin on its lock. */
const cachedWrites = pLimit(1);
const writeAsync = promisify(write);

async function writeOnThread(way: keyof typeof EARNED_MS, path: string, bytes: Buffer, position: number) {
  const file = openSync(path, way === 'direct' ? FLAGS | constants.O_DIRECT : FLAGS, 0o600);
  try {
    const { bytesWritten } = await writeAsync(file, bytes, 0, bytes.length, position);
    disk.creditMs = Math.min(MAX_CREDIT_MS, disk.creditMs + (EARNED_MS[way] * bytesWritten) / 2 ** 20);
    return bytesWritten;
  } finally {
    closeSync(file);
  }
}

async function writeDirectly(path: string, bytes: Buffer, position: number): Promise<number> {
  if (disk.creditMs < 0 || bytes.byteOffset % PAGE_BYTES !== 0) return 0;
  const [began, pages] = [performance.now(), bytes.subarray(0, bytes.length - (bytes.length % PAGE_BYTES))];
  // Not every file system allows it, and any other fault comes again with the cached write.
  const written = await writeOnThread('direct', path, pages, position).catch(() => 0);
  // Writes that overlap pay for that time once.
  disk.creditMs -= performance.now() - Math.max(began, disk.chargedUntil);
  disk.chargedUntil = performance.now();
  return written;
}

/** Writes into a file, which it makes if need be. It is fastest with bytes that start on a page of a chunk's room. */
export async function writeAt(path: string, bytes: Buffer, position: number): Promise<void> {
  let done = 0;
  if (bytes.length >= LARGE_BYTES) {
    done = await writeDirectly(path, bytes, position);
    done ||= await cachedWrites(() => writeOnThread('cached', path, bytes, position));
  }
  if (done < bytes.length) withFile(path, FLAGS, (file) => writeAll(file, bytes.subarray(done), position + done));
}
