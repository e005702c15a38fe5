import { release } from '../../shared/buffers.ts';
import { CHUNK_LENGTH_BYTES } from '../../shared/protocol/saves.ts';

/** The chunks in a download, each lying in `room` until the next is asked for. One that does not fit there ends them. */
export async function* splitChunks(parts: AsyncIterable<Buffer>, room: Buffer): AsyncGenerator<Buffer> {
  const length = Buffer.alloc(CHUNK_LENGTH_BYTES);
  let [into, filled]: [Buffer, number] = [length, 0];
  for await (const part of parts) {
    for (let at = 0; ; filled = 0) {
      const copied = part.copy(into, filled, at);
      at += copied;
      filled += copied;
      if (filled < into.length) break;
      if (into !== length) yield into;
      else if (length.readUInt32BE() > room.length) return;
      into = into === length ? room.subarray(0, length.readUInt32BE()) : length;
    }
    release(part);
  }
}
