import { constants, copyFileSync, linkSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessGone } from '../../util/failure.ts';
import { FileImage } from '../sqlite/file-image.ts';
import { WalCopy } from '../sqlite/wal-copy.ts';
import { type FileState, statFile } from './listing.ts';

const LARGE_BYTES = 2 ** 20;

/** Chrome has written to a hard-linked file, so what was read from it cannot be trusted. */
export class FileChanged extends Error {
  override message = 'a file changed while it was being read';
}

function copy({ path, size }: FileState, to: string): void {
  // A write sets the file's time when it begins, so a copy could miss the end of a long write unnoticed. Making a link
  // takes the inode's lock, and so waits for that write.
  if (size >= LARGE_BYTES) {
    try {
      linkSync(path, to);
      rmSync(to);
    } catch {}
  }
  copyFileSync(path, to, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
}

/**
 * The files of one snapshot, in a folder of their own. A large file may be a hard link in place of a copy. That is
 * free, but valid only until Chrome writes to the file.
 */
export class Copies {
  readonly taken = new Map<string, FileState>();
  private readonly linked = new Set<string>();
  private readonly wals = new Map<string, WalCopy>();

  constructor(
    readonly folder: string,
    private readonly mayLink = false,
  ) {}

  get hasLinks(): boolean {
    return this.linked.size > 0;
  }

  /** How many bytes it would have to copy, not counting a log's latest frames. */
  bytesToCopy(name: string, file: FileState): number {
    return this.wals.has(name) || this.canLink(name, file) ? 0 : file.size;
  }

  take(name: string, file: FileState): void {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    this.dropOutdated(name);
    try {
      if (name.endsWith('-wal')) this.walAt(name, path).catchUp(file.path);
      else if (this.canLink(name, file)) this.link(name, file.path, path);
      else copy(file, path);
      this.taken.set(name, file);
    } catch (error) {
      unlessGone(error);
    }
  }

  /** Whether this is a write-ahead log that has only been appended to since it was taken. */
  hasOnlyGrown(name: string, { path }: FileState): boolean {
    return !!this.wals.get(name)?.isPrefixOf(path);
  }

  /** Deletes a copy that is about to be taken again. A log's copy stays, since only its new frames are needed. */
  dropOutdated(name: string): void {
    if (!this.wals.has(name)) this.drop(name);
  }

  drop(name: string): void {
    if (this.taken.delete(name)) rmSync(join(this.folder, name));
    this.linked.delete(name);
    this.wals.delete(name);
  }

  imageOf(name: string): FileImage {
    const path = join(this.folder, name);
    return new FileImage(
      path,
      statSync(path).size,
      this.wals.get(`${name}-wal`),
      this.linked.has(name) ? this.taken.get(name) : undefined,
    );
  }

  /** Call before anything that could write to the copy. */
  assertIsCopy(name: string): void {
    if (this.linked.has(name)) throw new FileChanged();
  }

  /** Call after reading. */
  assertLinksUnchanged(): void {
    const isUnchanged = (name: string) => statFile(join(this.folder, name))?.stamp === this.taken.get(name)?.stamp;
    if (![...this.linked].every(isUnchanged)) throw new FileChanged();
  }

  /** Chrome appends to a LevelDB log too often for a link to stay valid. */
  private canLink(name: string, { size, racyForMs }: FileState): boolean {
    return this.mayLink && size >= LARGE_BYTES && racyForMs === 0 && !name.endsWith('.log');
  }

  private link(name: string, original: string, path: string): void {
    this.linked.add(name);
    linkSync(original, path);
  }

  private walAt(name: string, path: string): WalCopy {
    const wal = this.wals.get(name) ?? new WalCopy(path);
    this.wals.set(name, wal);
    return wal;
  }
}
