/** Smaller buffers are cheaper left to the garbage collector, and may share their memory with others. */
const MIN_BYTES = 8192 + 1;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees a buffer's memory at once; it is empty afterwards. The garbage collector lets some 64 MB of them pile up, and
 * each new one then costs more in page faults than the work that is done on it.
 */
export function release({ buffer, byteLength }: Uint8Array): void {
  if (byteLength >= MIN_BYTES && byteLength === buffer.byteLength) nowhere.postMessage(null, [buffer]);
}
