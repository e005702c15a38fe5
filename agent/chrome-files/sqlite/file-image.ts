import { readSync } from 'node:fs';
import { withFile } from '../../util/files.ts';
import type { WalCopy } from './wal-copy.ts';

/** Fills `into` from this position on, with zeros past the end of the file, and returns it. */
export type Read = (into: Buffer, position: number) => Buffer;

/** A file of a snapshot. A SQLite database reads as if its write-ahead log had been checkpointed. */
export class FileImage {
  readonly size: number;

  constructor(
    readonly path: string,
    size: number,
    private readonly wal?: WalCopy,
    /** Chrome's own file, if this is a hard link to it. */
    readonly original?: { path: string; stamp: string },
  ) {
    this.size = wal?.databaseSize || size;
  }

  /** The positions of the pages that come from the log. */
  get walPositions(): number[] {
    const { pages = new Map(), pageSize = 0 } = this.wal ?? {};
    return [...pages.keys()].map((page) => (page - 1) * pageSize);
  }

  open<T>(use: (read: Read) => T): T {
    const { wal } = this;
    return withFile(this.path, 'r', (file) => {
      const read: Read = (into, position) => into.fill(0, readSync(file, into, 0, into.length, position));
      if (!wal?.databaseSize) return use(read);
      return withFile(wal.path, 'r', (log) =>
        use((into, position) => overlay(read(into, position), position, wal, log)),
      );
    });
  }
}

function overlay(bytes: Buffer, position: number, { pages, pageSize }: WalCopy, log: number): Buffer {
  for (let done = 0; done < bytes.length;) {
    const inPage = (position + done) % pageSize;
    const length = Math.min(pageSize - inPage, bytes.length - done);
    const positionInLog = pages.get((position + done - inPage) / pageSize + 1);
    if (positionInLog) readSync(log, bytes, done, length, positionInLog + inPage);
    done += length;
  }
  return bytes;
}
