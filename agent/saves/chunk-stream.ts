import { PAGE_BYTES, release } from '../../shared/buffers.ts';
import { CHUNK_LENGTH_BYTES, MAX_CHUNK_BYTES } from '../../shared/protocol/saves.ts';
import type { Received } from './transfer/chunk.ts';

/** The chunks in a download, each lying in `room` until the next is asked for. One that does not fit there ends them. */
export async function* splitChunks(parts: AsyncIterable<Buffer>, room: ArrayBuffer): AsyncGenerator<Received> {
  // The blocks, which follow a chunk's first byte, come to lie on pages.
  const place = Buffer.from(room, PAGE_BYTES - 1, MAX_CHUNK_BYTES);
  const length = Buffer.alloc(CHUNK_LENGTH_BYTES);
  let [into, filled]: [Buffer, number] = [length, 0];
  for await (const part of parts) {
    for (let at = 0; ; filled = 0) {
      const copied = part.copy(into, filled, at);
      at += copied;
      filled += copied;
      if (filled < into.length) break;
      if (into !== length) yield { room: place, length: into.length };
      else if (length.readUInt32BE() > place.length) return;
      into = into === length ? place.subarray(0, length.readUInt32BE()) : length;
    }
    release(part);
  }
}
