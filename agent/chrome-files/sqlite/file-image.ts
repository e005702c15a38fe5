import { readSync } from 'node:fs';
import { type FileState, withFile } from '../../util/files.ts';
import type { WalCopy } from './wal-copy.ts';

/** Fills `into` from this position on, and returns it. */
export type Read = (into: Buffer, position: number) => Buffer;

/** A file of a snapshot. A SQLite database reads as if its log had been played into it. */
export class FileImage {
  readonly size: number;

  constructor(
    readonly path: string,
    size: number,
    private readonly wal?: WalCopy,
    /** Chrome's own file, if this is a link to it. */
    readonly original?: FileState,
  ) {
    this.size = wal?.databaseSize || size;
  }

  /** Where the pages start that come from the log. */
  get overlaid(): number[] {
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
  for (let done = 0; done < bytes.length; ) {
    const inPage = (position + done) % pageSize;
    const length = Math.min(pageSize - inPage, bytes.length - done);
    const place = pages.get((position + done - inPage) / pageSize + 1);
    if (place) readSync(log, bytes, done, length, place + inPage);
    done += length;
  }
  return bytes;
}
