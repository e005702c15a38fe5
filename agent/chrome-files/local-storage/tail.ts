import { closeSync, type FSWatcher, fstatSync, openSync, readdirSync, readSync, watch } from 'node:fs';
import { join } from 'node:path';
import { unlessGone } from '../../util/failure.ts';
import { log } from '../../util/log.ts';
import { LogReader, sequenceOf, writesOf } from '../leveldb/log.ts';
import { decodeKey, decodeText, localStorageFolder } from './format.ts';

export type OnFlushed = (storageKey: string, name: string, value: string | null) => void;

/** Follows what Chrome flushes to its local storage log. That is every write, about a second late. */
export class LocalStorageTail {
  private readonly folder: string;
  private readonly watcher: FSWatcher;
  /** An open log can be read to its end even after Chrome has deleted it. */
  private readonly logs = new Map<string, { fd: number; reader: LogReader }>();

  private nextSequence = Number.POSITIVE_INFINITY;

  /** Only what is flushed from now on is reported. `onGap` is called if Chrome deleted a log before it could be opened. */
  constructor(
    userDataDir: string,
    private readonly onFlushed: OnFlushed,
    private readonly onGap: () => void,
  ) {
    this.folder = localStorageFolder(userDataDir);
    this.watcher = watch(this.folder, () => this.catchUp());
    this.watcher.on('error', (error) => log('Lost sight of the local storage folder.', error));
    this.catchUp(() => {});
  }

  catchUp(report = this.onFlushed): void {
    try {
      const present = readdirSync(this.folder).filter((name) => name.endsWith('.log'));
      for (const name of present.sort()) this.follow(name);
      for (const [name, { fd, reader }] of this.logs) {
        const bytes = Buffer.allocUnsafe(Math.max(0, fstatSync(fd).size - reader.offset));
        const length = readSync(fd, bytes, 0, bytes.length, reader.offset);
        for (const batch of reader.records(bytes.subarray(0, length))) this.handleBatch(batch, report);
        if (present.includes(name)) continue;
        closeSync(fd);
        this.logs.delete(name);
      }
    } catch (error) {
      log('Could not read the local storage log.', error);
    }
  }

  close(): void {
    this.watcher.close();
    for (const { fd } of this.logs.values()) closeSync(fd);
    this.logs.clear();
  }

  private handleBatch(batch: Buffer, report: OnFlushed): void {
    const { first = 0, next = this.nextSequence } = sequenceOf(batch) ?? {};
    if (first > this.nextSequence) this.onGap();
    this.nextSequence = next;
    for (const [key, value] of writesOf(batch)) {
      const decoded = decodeKey(key);
      if (decoded) report(decoded.storageKey, decoded.name, value && decodeText(value));
    }
  }

  private follow(name: string): void {
    try {
      if (!this.logs.has(name))
        this.logs.set(name, { fd: openSync(join(this.folder, name), 'r'), reader: new LogReader() });
    } catch (error) {
      unlessGone(error);
    }
  }
}
