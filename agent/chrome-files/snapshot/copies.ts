import { constants, copyFileSync, linkSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessGone } from '../../util/failure.ts';
import { type FileState, stateOf } from '../../util/files.ts';
import { FileImage } from '../sqlite/file-image.ts';
import { WalCopy } from '../sqlite/wal-copy.ts';

const LARGE_BYTES = 2 ** 20;

/** Chrome has written to a borrowed file, so what was read of it cannot be trusted. */
export class Overtaken extends Error {
  override message = 'a file changed while it was being read';
}

function copy({ path, size }: FileState, to: string): void {
  // A file's time is set when a write begins, so a copy could overtake a long one unnoticed. Linking waits for its end.
  if (size >= LARGE_BYTES) {
    try {
      linkSync(path, to);
      rmSync(to);
    } catch {}
  }
  copyFileSync(path, to, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
}

/**
 * The files of one snapshot, in a folder of their own. A large one can be borrowed by a hard link, which costs nothing
 * but holds only while Chrome leaves it alone.
 */
export class Copies {
  readonly taken = new Map<string, FileState>();
  private readonly borrowed = new Set<string>();
  private readonly wals = new Map<string, WalCopy>();

  constructor(
    readonly folder: string,
    private readonly mayBorrow = false,
  ) {}

  get hasBorrowed(): boolean {
    return this.borrowed.size > 0;
  }

  /** How many bytes it would have to copy, not counting a log's latest frames. */
  costOf(name: string, file: FileState): number {
    return this.wals.has(name) || this.canBorrow(name, file) ? 0 : file.size;
  }

  take(name: string, file: FileState): void {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    this.makeRoomFor(name);
    try {
      if (name.endsWith('-wal')) this.walAt(name, path).catchUp(file.path);
      else if (this.canBorrow(name, file)) this.borrow(name, file.path, path);
      else copy(file, path);
      this.taken.set(name, file);
    } catch (error) {
      unlessGone(error);
    }
  }

  /** Whether this is a log that has only been added to since it was taken. */
  hasOnlyGrown(name: string, { path }: FileState): boolean {
    return !!this.wals.get(name)?.isStartOf(path);
  }

  /** Frees a copy that is going to be taken again. A log's is kept, to go on from. */
  makeRoomFor(name: string): void {
    if (!this.wals.has(name)) this.drop(name);
  }

  drop(name: string): void {
    if (this.taken.delete(name)) rmSync(join(this.folder, name));
    this.borrowed.delete(name);
    this.wals.delete(name);
  }

  imageOf(name: string): FileImage {
    const path = join(this.folder, name);
    return new FileImage(
      path,
      statSync(path).size,
      this.wals.get(`${name}-wal`),
      this.borrowed.has(name) ? this.taken.get(name) : undefined,
    );
  }

  /** Call before anything that could write to the copy. */
  assertOwn(name: string): void {
    if (this.borrowed.has(name)) throw new Overtaken();
  }

  /** Call after reading. */
  assertIntact(): void {
    const isIntact = (name: string) => stateOf(join(this.folder, name))?.stamp === this.taken.get(name)?.stamp;
    if (![...this.borrowed].every(isIntact)) throw new Overtaken();
  }

  /** A LevelDB log is never left alone for long. */
  private canBorrow(name: string, { size, freshForMs }: FileState): boolean {
    return this.mayBorrow && size >= LARGE_BYTES && freshForMs === 0 && !name.endsWith('.log');
  }

  private borrow(name: string, original: string, path: string): void {
    this.borrowed.add(name);
    linkSync(original, path);
  }

  private walAt(name: string, path: string): WalCopy {
    const wal = this.wals.get(name) ?? new WalCopy(path);
    this.wals.set(name, wal);
    return wal;
  }
}
