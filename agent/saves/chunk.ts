import { createHash } from 'node:crypto';
import { compressSync, uncompress } from 'snappy';
import { release } from '../../shared/buffers.ts';

// A chunk is one byte that says how it is packed, and then its blocks. Chrome has compressed most large values already.

const [PLAIN, SNAPPY] = [0, 1];
const WORTH_UNPACKING = 0.9;
/** Only such a result can be released. */
const OWN_MEMORY = { copyOutputData: true };

/** Packs, within `buffer`, the `size` bytes that `fill` writes. */
export function pack(buffer: Buffer, size: number, fill: (bytes: Buffer) => void): { id: string; packed: Buffer } {
  const bytes = buffer.subarray(1, 1 + size);
  fill(bytes);
  const compressed = compressSync(bytes, OWN_MEMORY);
  buffer[0] = compressed.length < size * WORTH_UNPACKING ? SNAPPY : PLAIN;
  const packed = buffer.subarray(0, 1 + (buffer[0] === SNAPPY ? compressed.copy(bytes) : size));
  release(compressed);
  return { id: createHash('sha256').update(packed).digest('hex'), packed };
}

/** The caller checks the blocks against their hashes. */
export async function unpack(packed: Buffer): Promise<Buffer> {
  return packed[0] === SNAPPY ? ((await uncompress(packed.subarray(1), OWN_MEMORY)) as Buffer) : packed.subarray(1);
}
