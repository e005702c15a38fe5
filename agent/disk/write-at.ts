import { closeSync, constants, openSync, write } from 'node:fs';
import { promisify } from 'node:util';
import { PAGE_BYTES } from '../../shared/buffers.ts';
import { Turns } from '../waiting.ts';
import { withFile, writeAll } from './files.ts';

// In a virtual machine, finding free memory for the page cache can take five times as long as writing straight to the
// disk. Elsewhere the disk is the slower by far. So the two ways share the time, and the faster one gets more bytes.

/** How much longer the disk may take, since it leaves the processor free. */
const DISK_SHARE = 4;
/** Handing a smaller write to another thread takes longer than doing it. */
const LARGE_BYTES = 2 ** 18;
const FLAGS = constants.O_WRONLY | constants.O_CREAT;

/** Two threads that write to one file only spin on its lock. */
const largeWrites = new Turns();
let diskCreditMs = 0;

const writeAsync = promisify(write);

async function writeOnThread(path: string, flags: number, bytes: Buffer, position: number): Promise<number> {
  const file = openSync(path, flags, 0o600);
  try {
    return (await writeAsync(file, bytes, 0, bytes.length, position)).bytesWritten;
  } finally {
    closeSync(file);
  }
}

/** Returns how many of the bytes it has written. */
async function writeLarge(path: string, bytes: Buffer, position: number): Promise<number> {
  const began = performance.now();
  if (diskCreditMs >= 0 && bytes.byteOffset % PAGE_BYTES === 0) {
    const pages = bytes.subarray(0, bytes.length - (bytes.length % PAGE_BYTES));
    // Not every file system allows it, and any other fault comes again below.
    const written = await writeOnThread(path, FLAGS | constants.O_DIRECT, pages, position).catch(() => 0);
    diskCreditMs -= performance.now() - began;
    if (written > 0) return written;
  }
  const written = await writeOnThread(path, FLAGS, bytes, position);
  diskCreditMs += DISK_SHARE * (performance.now() - began);
  return written;
}

/** Writes into a file, which it makes if need be. It is fastest with bytes that start on a page of a chunk's room. */
export async function writeAt(path: string, bytes: Buffer, position: number): Promise<void> {
  const done = bytes.length < LARGE_BYTES ? 0 : await largeWrites.take(() => writeLarge(path, bytes, position));
  if (done < bytes.length) withFile(path, FLAGS, (file) => writeAll(file, bytes.subarray(done), position + done));
}
