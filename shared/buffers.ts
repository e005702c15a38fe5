import { MAX_CHUNK_BYTES } from './protocol/saves.ts';

// Left to the garbage collector, some 64 MB of dead buffers pile up, and each new one costs more in page faults than
// the work that is done on it.

/** A smaller buffer is cheap, and may share its memory with others. */
const MIN_RELEASED_BYTES = 8192 + 1;
export const PAGE_BYTES = 4096;
/** The page is for a seal behind the chunk, or for the gap that puts its blocks on pages. */
const ROOM_BYTES = MAX_CHUNK_BYTES + PAGE_BYTES;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/** Frees a buffer's memory at once. It is empty afterwards. */
export function release({ buffer, byteLength }: Uint8Array): void {
  if (byteLength >= MIN_RELEASED_BYTES && byteLength === buffer.byteLength) nowhere.postMessage(null, [buffer]);
}

const spare: WeakRef<ArrayBuffer>[] = [];

/** Lends room for one chunk, sealed or not. After a failure something may still write to it, so it is not lent again. */
export async function withChunkRoom<T>(use: (room: ArrayBuffer) => Promise<T>): Promise<T> {
  // One that is resizable starts on a page, which a write past the page cache needs.
  const room = spare.pop()?.deref() ?? new ArrayBuffer(ROOM_BYTES, { maxByteLength: ROOM_BYTES });
  const result = await use(room);
  spare.push(new WeakRef(room));
  return result;
}
