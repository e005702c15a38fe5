import { MAX_CHUNK_BYTES } from './protocol/saves.ts';

// Left to the garbage collector, some 64 MB of dead buffers pile up, and each new one costs more in page faults than
// the work that is done on it.

/** A smaller buffer is cheap, and may share its memory with others. */
const MIN_RELEASED_BYTES = 8192 + 1;
const SEAL_BYTES = 64;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/** Frees a buffer's memory at once. It is empty afterwards. */
export function release({ buffer, byteLength }: Uint8Array): void {
  if (byteLength >= MIN_RELEASED_BYTES && byteLength === buffer.byteLength) nowhere.postMessage(null, [buffer]);
}

const spare: WeakRef<ArrayBuffer>[] = [];

/** Lends room for one chunk, sealed or not. After a failure something may still write to it, so it is not lent again. */
export async function withChunkRoom<T>(use: (room: ArrayBuffer) => Promise<T>): Promise<T> {
  const room = spare.pop()?.deref() ?? new ArrayBuffer(MAX_CHUNK_BYTES + SEAL_BYTES);
  const result = await use(room);
  spare.push(new WeakRef(room));
  return result;
}
