import { constants, readSync } from 'node:fs';
import { unlessMissing, withFile, writeAll } from '../../util/files.ts';

/*
 * SQLite's write-ahead log is a header and then frames, each of which holds one page. A running checksum says how far
 * it is valid. SQLite cannot follow a log that another process keeps locked, nor say which pages are in it.
 */

const [HEADER, FRAME_HEADER] = [32, 24];
const LITTLE_ENDIAN_MAGIC = 0x377f0682;

type Checksum = readonly [number, number];

const batch = Buffer.allocUnsafeSlow(2 ** 18);
const words = new Int32Array(batch.buffer);

function checksumOf([first, second]: Checksum, from: number, to: number): Checksum {
  for (let at = from / 4; at < to / 4; at += 2) {
    first = (first + (words[at] as number) + second) | 0;
    second = (second + (words[at + 1] as number) + first) | 0;
  }
  return [first, second];
}

const isStoredAt = (at: number, [first, second]: Checksum) =>
  batch.readInt32BE(at) === first && batch.readInt32BE(at + 4) === second;

function readHeader(log: number): Buffer {
  return batch.fill(0, readSync(log, batch, 0, HEADER, 0), HEADER).subarray(0, HEADER);
}

/** A copy of a log's committed frames. Catching up costs only what was written since the last time. */
export class WalCopy {
  /** Where in the copy the newest version of each page lies. */
  readonly pages = new Map<number, number>();
  pageSize = 0;
  /** The size of the database after the last commit. Zero without one. */
  databaseSize = 0;
  private header = Buffer.alloc(0);
  private committed?: { end: number; checksum: Checksum };

  constructor(readonly path: string) {}

  catchUp(original: string): void {
    withFile(original, 'r', (from) =>
      withFile(this.path, constants.O_WRONLY | constants.O_CREAT, (to) => {
        const header = readHeader(from);
        if (!header.equals(this.header)) this.beginAnew(header);
        writeAll(to, header, 0);
        if (this.committed) this.copyFrames(from, to, this.committed);
      }),
    );
  }

  isStartOf(original: string): boolean {
    return !!this.committed && !!unlessMissing(() => withFile(original, 'r', readHeader).equals(this.header));
  }

  /** A log starts over with a new salt, with which none of the older frames is valid. */
  private beginAnew(header: Buffer): void {
    if (header.readUInt32BE(0) === LITTLE_ENDIAN_MAGIC + 1) throw new Error('a database is from a big-endian machine');
    const checksum = checksumOf([0, 0], 0, HEADER - 8);
    const isValid = header.readUInt32BE(0) === LITTLE_ENDIAN_MAGIC && isStoredAt(HEADER - 8, checksum);
    this.header = Buffer.from(header);
    this.committed = isValid ? { end: HEADER, checksum } : undefined;
    this.pageSize = header.readUInt32BE(8);
    this.databaseSize = 0;
    this.pages.clear();
  }

  private copyFrames(from: number, to: number, { end, checksum }: NonNullable<WalCopy['committed']>): void {
    const frameSize = FRAME_HEADER + this.pageSize;
    const uncommitted: [page: number, position: number][] = [];
    for (let position = end, at = frameSize; at > 0; position += at) {
      const length = readSync(from, batch, 0, batch.length, position);
      for (at = 0; at + frameSize <= length; at += frameSize) {
        const next = checksumOf(checksumOf(checksum, at, at + 8), at + FRAME_HEADER, at + frameSize);
        if (batch.compare(this.header, 16, 24, at + 8, at + 16) !== 0 || !isStoredAt(at + 16, next)) break;
        checksum = next;
        uncommitted.push([batch.readUInt32BE(at), position + at + FRAME_HEADER]);
        const pageCount = batch.readUInt32BE(at + 4);
        if (pageCount === 0) continue;
        for (const [page, place] of uncommitted.splice(0)) this.pages.set(page, place);
        this.databaseSize = pageCount * this.pageSize;
        this.committed = { end: position + at + frameSize, checksum };
      }
      writeAll(to, batch.subarray(0, at), position);
    }
  }
}
