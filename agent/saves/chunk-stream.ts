import { release } from '../../shared/buffers.ts';
import { CHUNK_LENGTH_BYTES } from '../../shared/protocol/saves.ts';

/** Returns what to call with each part of a download. A chunk that does not fit in `room` ends the splitting. */
export function splitChunks(room: Buffer, onChunk: (packed: Buffer) => void): (part: Buffer) => void {
  const length = Buffer.alloc(CHUNK_LENGTH_BYTES);
  let [into, filled]: [Buffer | undefined, number] = [length, 0];
  return (part) => {
    for (let at = 0; into; filled = 0) {
      const copied = part.copy(into, filled, at);
      at += copied;
      filled += copied;
      if (filled < into.length) break;
      if (into === length)
        into = length.readUInt32BE() <= room.length ? room.subarray(0, length.readUInt32BE()) : undefined;
      else {
        onChunk(into);
        into = length;
      }
    }
    release(part);
  };
}
