import { constants, readSync } from 'node:fs';
import { unlessMissing, withFile, writeAll } from '../../util/files.ts';

/*
 * SQLite's write-ahead log is a header and then frames, each of which holds one page. A running checksum says how far
 * it is valid. SQLite cannot follow a log that another process keeps locked, nor say which pages are in it.
 */

const [HEADER, FRAME_HEADER] = [32, 24];
const LITTLE_ENDIAN_MAGIC = 0x377f0682;
const BATCH_BYTES = 2 ** 18;

type Checksum = readonly [number, number];

function checksumOf([first, second]: Checksum, bytes: Buffer): Checksum {
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  for (let at = 0; at < words.length; at += 2) {
    first = (first + (words[at] as number) + second) | 0;
    second = (second + (words[at + 1] as number) + first) | 0;
  }
  return [first, second];
}

const hasChecksumAt = (bytes: Buffer, at: number, [first, second]: Checksum) =>
  bytes.readInt32BE(at) === first && bytes.readInt32BE(at + 4) === second;

function readHeader(log: number): Buffer {
  const header = Buffer.alloc(HEADER);
  readSync(log, header, 0, HEADER, 0);
  return header;
}

/** A copy of a log's committed frames. Catching up costs only what was written since the last time. */
export class WalCopy {
  /** Where in the copy the newest version of each page lies. */
  readonly pages = new Map<number, number>();
  pageSize = 0;
  /** The size of the database after the last commit. Zero without one. */
  databaseSize = 0;
  private header: Buffer = Buffer.alloc(0);
  private committed?: { end: number; checksum: Checksum };

  constructor(readonly path: string) {}

  catchUp(original: string): void {
    withFile(original, 'r', (from) =>
      withFile(this.path, constants.O_WRONLY | constants.O_CREAT, (to) => {
        const header = readHeader(from);
        if (!header.equals(this.header)) this.restart(header);
        writeAll(to, header, 0);
        if (this.committed) this.copyFrames(from, to, this.committed);
      }),
    );
  }

  isPrefixOf(original: string): boolean {
    return !!this.committed && !!unlessMissing(() => withFile(original, 'r', readHeader).equals(this.header));
  }

  /** SQLite restarts a log with a new salt, which makes all older frames invalid. */
  private restart(header: Buffer): void {
    if (header.readUInt32BE(0) === LITTLE_ENDIAN_MAGIC + 1) throw new Error('a database is from a big-endian machine');
    const checksum = checksumOf([0, 0], header.subarray(0, HEADER - 8));
    const isValid = header.readUInt32BE(0) === LITTLE_ENDIAN_MAGIC && hasChecksumAt(header, HEADER - 8, checksum);
    this.header = header;
    this.committed = isValid ? { end: HEADER, checksum } : undefined;
    this.pageSize = header.readUInt32BE(8);
    this.databaseSize = 0;
    this.pages.clear();
  }

  private copyFrames(from: number, to: number, { end, checksum }: NonNullable<WalCopy['committed']>): void {
    const frameSize = FRAME_HEADER + this.pageSize;
    const batch = Buffer.allocUnsafeSlow(BATCH_BYTES);
    const uncommitted: [page: number, position: number][] = [];
    for (let position = end, at = frameSize; at > 0; position += at) {
      const length = readSync(from, batch, 0, batch.length, position);
      for (at = 0; at + frameSize <= length; at += frameSize) {
        const frame = batch.subarray(at, at + frameSize);
        const next = checksumOf(checksumOf(checksum, frame.subarray(0, 8)), frame.subarray(FRAME_HEADER));
        const hasSameSalt = frame.subarray(8, 16).equals(this.header.subarray(16, 24));
        if (!hasSameSalt || !hasChecksumAt(frame, 16, next)) break;
        checksum = next;
        uncommitted.push([frame.readUInt32BE(0), position + at + FRAME_HEADER]);
        // Only the last frame of a transaction holds the database's size.
        const pageCount = frame.readUInt32BE(4);
        if (pageCount === 0) continue;
        for (const [page, positionInLog] of uncommitted.splice(0)) this.pages.set(page, positionInLog);
        this.databaseSize = pageCount * this.pageSize;
        this.committed = { end: position + at + frameSize, checksum };
      }
      writeAll(to, batch.subarray(0, at), position);
    }
  }
}
