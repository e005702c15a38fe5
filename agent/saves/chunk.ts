import { createHash } from 'node:crypto';
import { compress, uncompress } from 'snappy';
import { MAX_CHUNK_BYTES } from '../../shared/protocol/saves.ts';

// A chunk is one byte that says how it is packed, and then its blocks. Chrome has compressed most large values already.

const [PLAIN, SNAPPY] = [0, 1];
const WORTH_UNPACKING = 0.9;

const spareBuffers: Buffer[] = [];

/** Lends room for one chunk. A new buffer for each would cost more in page faults and garbage than the work itself. */
export async function withChunkBuffer(use: (buffer: Buffer) => Promise<void>): Promise<void> {
  const buffer = spareBuffers.pop() ?? Buffer.allocUnsafeSlow(MAX_CHUNK_BYTES);
  await use(buffer);
  spareBuffers.push(buffer);
}

const idOf = (packed: Buffer) => createHash('sha256').update(packed).digest('hex');

/** Packs, within `buffer`, the `size` bytes that `fill` writes. */
export async function pack(
  buffer: Buffer,
  size: number,
  fill: (bytes: Buffer) => void,
): Promise<{ id: string; packed: Buffer }> {
  const bytes = buffer.subarray(1, 1 + size);
  fill(bytes);
  const compressed = await compress(bytes);
  buffer[0] = compressed.length < size * WORTH_UNPACKING ? SNAPPY : PLAIN;
  const packed = buffer.subarray(0, 1 + (buffer[0] === SNAPPY ? compressed.copy(bytes) : size));
  return { id: idOf(packed), packed };
}

export async function unpack(
  packed: Buffer,
  { id, unpackedSize }: { id: string; unpackedSize: number },
): Promise<Buffer> {
  if (idOf(packed) === id) {
    const bytes = packed[0] === SNAPPY ? ((await uncompress(packed.subarray(1))) as Buffer) : packed.subarray(1);
    if (bytes.length === unpackedSize) return bytes;
  }
  throw new Error('a chunk is damaged');
}
