import { join } from 'node:path';
import { hashAt } from '../../../shared/merge/units.ts';
import { fingerprint } from '../../../shared/model/fingerprint.ts';
import { groupBy } from '../../../shared/model/group.ts';
import { BLOCK_BYTES, type SavedFile, type SavedStore, type StoreFormat } from '../../../shared/protocol/saves.ts';
import { fingerprintLevelDbStore } from '../../chrome-files/indexeddb/leveldb-fingerprint.ts';
import type { FingerprintOptions } from '../../chrome-files/indexeddb/record-sum.ts';
import { fingerprintSqliteStore } from '../../chrome-files/indexeddb/sqlite-fingerprint.ts';
import { readEntries } from '../../chrome-files/leveldb/entries.ts';
import type { Copies } from '../../chrome-files/snapshot/copies.ts';
import { withDatabaseCopy } from '../../chrome-files/sqlite/database.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { hashBlocks } from '../transfer/blocks.ts';

/** SQLite checks a database of up to this size whole at every save. */
const ALWAYS_CHECKED_BYTES = 2 * 2 ** 20;

export class CorruptStore extends Error {}

/** Whether an error in reading a copy comes from its contents, and not from this machine. */
export function isCorruption(error: unknown): boolean {
  const { code } = error as { code?: string };
  return !code || /^(?:SQLITE_(?:CORRUPT|NOTADB)|ENOENT|EISDIR|ERR_OUT_OF_RANGE|ERR_BUFFER|GenericFailure)/.test(code);
}

/** The files of one database, or of one origin-private file system, by their names in a listing. */
export interface StoreFiles {
  bucketId: number;
  name: string;
  format: StoreFormat;
  names: string[];
}

/** On the SQLite back end a database's file is named by a hash of its name, or `0` if that is empty. */
const STORE = /^\d+\/(?:FileSystem(?=\/)|IndexedDB\/indexeddb(?=\.)|IndexedDB\/(?:[A-Z2-7]+|0))/;
/** These are read to hash a store's records. Its other files are blobs and origin-private files. */
export const DATABASE_FILE = /\/Paths\/|\.leveldb\/|\/IndexedDB\/(?:[A-Z2-7]+|0)(?:-wal|-journal)?$/;
/** A name in a listing starts with its bucket's ID. */
export const pathInBucket = (name: string) => name.slice(name.indexOf('/') + 1);

export function groupIntoStores(all: Iterable<string>): Map<string, StoreFiles> {
  const stores = [...groupBy(all, (each) => STORE.exec(each)?.[0])].map(([id, names]): [string, StoreFiles] => {
    const name = pathInBucket(id);
    const format = name === 'FileSystem' ? 'files' : name.endsWith('indexeddb') ? 'leveldb' : 'sqlite';
    return [id, { bucketId: Number.parseInt(id, 10), name, format, names }];
  });
  return new Map(stores);
}

/** Hashes the blocks and the records of the stores in one snapshot. */
export class StoreReader {
  /** The contents of each file that is not taken over from the base version. */
  readonly images = new Map<SavedFile, FileImage>();

  constructor(
    private readonly copies: Copies,
    private readonly hashKey: string,
    private readonly checksWholeFile: boolean,
  ) {}

  /** Undefined for a store that holds nothing, and `base` for one whose records are the same. */
  async describe(
    store: StoreFiles,
    base: SavedStore | undefined,
    getOptions: () => Promise<FingerprintOptions>,
  ): Promise<SavedStore | undefined> {
    const { name, format } = store;
    const main = `${store.bucketId}/${name}`;
    if (this.copies.taken.get(`${main}-journal`)?.size) this.applyJournal(main);
    const files = this.filesOf(store, base);
    const options = await getOptions();
    let found: { fingerprint: string; parts?: SavedStore['parts'] };
    try {
      const root = join(this.copies.folder, main);
      if (format === 'files') found = { fingerprint: fingerprintFileSystem(root, files) };
      else if (format === 'leveldb')
        found = { fingerprint: withPlainFiles(fingerprintLevelDbStore(`${root}.leveldb`, options), files) };
      else found = this.fingerprintDatabase(name, files, base, options);
    } catch (cause) {
      throw isCorruption(cause) ? new CorruptStore('a store is corrupt', { cause }) : cause;
    }
    if (found.fingerprint === '') return undefined;
    return found.fingerprint === base?.print
      ? base
      : { name, format, files, print: found.fingerprint, parts: found.parts };
  }

  /** A database has a rollback journal only while Chrome is creating it. Opening the copy applies the journal. */
  private applyJournal(main: string): void {
    this.copies.assertIsCopy(main);
    withDatabaseCopy(join(this.copies.folder, main), (db) => db.pragma('schema_version'));
  }

  private filesOf({ names }: StoreFiles, base: SavedStore | undefined): SavedFile[] {
    const known = new Map(base?.files.map((file) => [file.path, file]));
    return names.flatMap((name): SavedFile[] | SavedFile => {
      if (/-(?:wal|journal)$/.test(name)) return [];
      if (!this.copies.taken.has(name)) return known.get(pathInBucket(name)) ?? [];
      const image = this.copies.imageOf(name);
      const file = { path: pathInBucket(name), size: image.size, hashes: hashBlocks(image, this.hashKey), runs: [] };
      this.images.set(file, image);
      return file;
    });
  }

  private fingerprintDatabase(
    name: string,
    files: SavedFile[],
    base: SavedStore | undefined,
    options: FingerprintOptions,
  ) {
    const [now, before] = [files, base?.files].map((each) => each?.find(({ path }) => path === name));
    const image = now && this.images.get(now);
    if (!now || !image) return { fingerprint: '' };
    if (base && now.hashes === before?.hashes) return { fingerprint: base.print, parts: base.parts };
    const same = Array.from(
      { length: Math.ceil(now.size / BLOCK_BYTES) },
      (_, block) => !!before && hashAt(now, block * BLOCK_BYTES) === hashAt(before, block * BLOCK_BYTES),
    );
    return fingerprintSqliteStore(image, {
      options,
      earlierParts: base?.parts ?? [],
      isSame: (block) => !!same[block],
      checksWholeFile:
        this.checksWholeFile || now.size <= ALWAYS_CHECKED_BYTES || same.filter(Boolean).length <= same.length / 2,
    });
  }
}

/** `t` is the origin-private file system, and `p` the persistent one of the older API. */
function fingerprintFileSystem(root: string, files: SavedFile[]): string {
  const tree = ['t', 'p'].flatMap((type) =>
    [...readEntries(join(root, type, 'Paths'), (_, value) => value.toString('hex'))].map((entry) => `${type} ${entry}`),
  );
  return tree.some((entry) => entry.includes('CHILD_OF:')) ? withPlainFiles(tree.sort().join('\n'), files) : '';
}

/** Extends the fingerprint of a store's database with the contents of its blobs and origin-private files. */
function withPlainFiles(ofDatabase: string, files: SavedFile[]): string {
  const contents = files.filter(({ path }) => !DATABASE_FILE.test(path)).map(({ path, hashes }) => `${path} ${hashes}`);
  return ofDatabase && fingerprint([ofDatabase, ...contents.sort()].join('\n'));
}
