import { closeSync, constants, openSync, write } from 'node:fs';
import { promisify } from 'node:util';
import { Turns } from '../waiting.ts';
import { withFile, writeAll } from './files.ts';

/** Handing a smaller write to another thread takes longer than doing it. */
const LARGE_BYTES = 2 ** 18;
/** Two threads that write to one file only spin on its lock. */
const largeWrites = new Turns();

const FLAGS = constants.O_WRONLY | constants.O_CREAT;

/** Writes into a file, which it makes if need be. The kernel's search for free memory, which is most of the cost, runs on another core. */
export async function writeAt(path: string, bytes: Buffer, position: number): Promise<void> {
  if (bytes.length < LARGE_BYTES) return withFile(path, FLAGS, (file) => writeAll(file, bytes, position));
  await largeWrites.take(async () => {
    const file = openSync(path, FLAGS, 0o600);
    try {
      const { bytesWritten } = await promisify(write)(file, bytes, 0, bytes.length, position);
      writeAll(file, bytes.subarray(bytesWritten), position + bytesWritten);
    } finally {
      closeSync(file);
    }
  });
}
