import { createHash } from 'node:crypto';
import { compressSync, uncompress } from 'snappy';
import { release } from '../../../shared/buffers.ts';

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

/** A chunk that lies at the start of `room`. */
export interface Received {
  room: Buffer;
  length: number;
}

/** Unpacks it where it lies. The caller checks the blocks against their hashes. */
export async function unpack({ room, length }: Received): Promise<Buffer> {
  if (room[0] !== SNAPPY) return room.subarray(1, length);
  const unpacked = (await uncompress(room.subarray(1, length), OWN_MEMORY)) as Buffer;
  const end = 1 + unpacked.copy(room, 1);
  // Kept through a write, it would set off a full garbage collection every few chunks.
  release(unpacked);
  return room.subarray(1, end);
}
