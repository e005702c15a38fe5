import { createHash } from 'node:crypto';
import { compressSync, uncompress } from 'snappy';
import { CHUNK_LENGTH_BYTES, MAX_CHUNK_BYTES } from '../../../shared/protocol/saves.ts';

// A packed chunk is one byte that names its compression, followed by its blocks.

const [PLAIN, SNAPPY] = [0, 1];
/** Chrome has already compressed most large values, and a small gain is not worth decompressing. */
const MAX_COMPRESSED_SHARE = 0.9;

export function packChunk(blocks: Buffer): { id: string; packed: Buffer } {
  const compressed = compressSync(blocks);
  const isSmaller = compressed.length < blocks.length * MAX_COMPRESSED_SHARE;
  const packed = Buffer.concat(isSmaller ? [Buffer.of(SNAPPY), compressed] : [Buffer.of(PLAIN), blocks]);
  return { id: createHash('sha256').update(packed).digest('hex'), packed };
}

/** The caller must check the blocks against their hashes. */
export async function unpackChunk(packed: Buffer): Promise<Buffer> {
  return packed[0] === SNAPPY ? ((await uncompress(packed.subarray(1))) as Buffer) : packed.subarray(1);
}

/** Splits a download, in which each chunk follows its length. It stops at a length that no chunk can have. */
export async function* splitChunks(parts: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let buffered: Uint8Array[] = [];
  let [size, needed] = [0, CHUNK_LENGTH_BYTES];
  for await (const part of parts) {
    buffered.push(part);
    size += part.length;
    while (size >= needed) {
      const bytes = Buffer.concat(buffered);
      needed = CHUNK_LENGTH_BYTES + bytes.readUInt32BE();
      if (needed > CHUNK_LENGTH_BYTES + MAX_CHUNK_BYTES) return;
      if (size < needed) break;
      yield bytes.subarray(CHUNK_LENGTH_BYTES, needed);
      [buffered, size, needed] = [[bytes.subarray(needed)], size - needed, CHUNK_LENGTH_BYTES];
    }
  }
}
