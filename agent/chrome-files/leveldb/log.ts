/*
 * LevelDB's log is a run of 32 KiB blocks. A record has a checksum (4 bytes), a length (2) and a type (1), and a write
 * batch may be spread over several records. No library reads a log that another process is still writing.
 */

const BLOCK = 32 * 1024;
const HEADER = 7;
const [WHOLE, FIRST, LAST] = [1, 2, 4];
const BATCH_HEADER = 12;

/** A null value is a deletion. */
export type LogWrite = [key: Buffer, value: Buffer | null];

/** The writes in a batch. It stops at the first malformed one, and never throws. */
export function* writesOf(batch: Buffer): Generator<LogWrite> {
  let at = BATCH_HEADER;
  const slice = (): Buffer | undefined => {
    let length = 0;
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      if (at >= batch.length || shift > 28) return undefined;
      byte = batch.readUInt8(at++);
      length += (byte & 127) * 2 ** shift;
    }
    at += length;
    return at <= batch.length ? batch.subarray(at - length, at) : undefined;
  };
  while (at < batch.length) {
    const isPut = batch[at++] === 1;
    const key = slice();
    const value = isPut ? slice() : null;
    if (!key || value === undefined) return;
    yield [key, value];
  }
}

/** The sequence numbers of a batch's first write and of the write after the batch. They run on across a store's logs. */
export function sequenceOf(batch: Buffer): { first: number; next: number } | undefined {
  if (batch.length < BATCH_HEADER) return undefined;
  const first = batch.readUIntLE(0, 6);
  return { first, next: first + batch.readUInt32LE(8) };
}

/** Reads a growing log. A manifest is such a log too. */
export class LogReader {
  /** Where in the file the next read must start. */
  offset = 0;
  private fragments: Buffer[] = [];

  /** `bytes` is the file from `offset` on. A record that is not complete yet is left for the next call. */
  records(bytes: Buffer): Buffer[] {
    const records: Buffer[] = [];
    let at = 0;
    for (;;) {
      const leftInBlock = BLOCK - ((this.offset + at) % BLOCK);
      const start = leftInBlock < HEADER ? at + leftInBlock : at;
      if (start + HEADER > bytes.length) break;
      const end = start + HEADER + bytes.readUInt16LE(start + 4);
      if (end > bytes.length) break;
      const type = bytes[start + 6];
      if (type === WHOLE || type === FIRST) this.fragments = [];
      this.fragments.push(bytes.subarray(start + HEADER, end));
      if (type === WHOLE || type === LAST) records.push(Buffer.concat(this.fragments.splice(0)));
      at = end;
    }
    this.offset += at;
    return records;
  }
}
