import { join } from 'node:path';
import { hashAt } from '../../../shared/merge/units.ts';
import { fingerprint } from '../../../shared/model/fingerprint.ts';
import { groupBy } from '../../../shared/model/group.ts';
import { BLOCK_BYTES, type SavedFile, type SavedStore, type StoreFormat } from '../../../shared/protocol/saves.ts';
import { printOfLevelDb } from '../../chrome-files/indexeddb/leveldb-fingerprint.ts';
import type { PrintRules } from '../../chrome-files/indexeddb/record-sum.ts';
import { printOfSqlite } from '../../chrome-files/indexeddb/sqlite-fingerprint.ts';
import { liveEntries } from '../../chrome-files/leveldb/entries.ts';
import type { Copies } from '../../chrome-files/snapshot/copies.ts';
import { withCopy } from '../../chrome-files/sqlite/database.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { hashBlocks } from '../transfer/blocks.ts';

const QUICKLY_CHECKED_BYTES = 2 * 2 ** 20;

export class TornStore extends Error {}
export const TORN = 'one of its stores is damaged';

/** Whether a failure to read a copy lies with its contents, and not with this machine. */
export function isDamage(error: unknown): boolean {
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
export const pathOf = (name: string) => name.slice(name.indexOf('/') + 1);

export function storesOf(all: Iterable<string>): Map<string, StoreFiles> {
  const stores = [...groupBy(all, (each) => STORE.exec(each)?.[0])].map(([id, names]): [string, StoreFiles] => {
    const name = pathOf(id);
    const format = name === 'FileSystem' ? 'files' : name.endsWith('indexeddb') ? 'leveldb' : 'sqlite';
    return [id, { bucketId: Number.parseInt(id, 10), name, format, names }];
  });
  return new Map(stores);
}

/** Describes the stores of one snapshot. */
export class StoreReader {
  /** The contents of each file that is not simply the base's. */
  readonly images = new Map<SavedFile, FileImage>();

  constructor(
    private readonly copies: Copies,
    private readonly hashKey: string,
    private readonly isThorough: boolean,
  ) {}

  /** Undefined for a store that holds nothing, and `base` for one whose records are the same. */
  async describe(
    store: StoreFiles,
    base: SavedStore | undefined,
    askRules: () => Promise<PrintRules>,
  ): Promise<SavedStore | undefined> {
    const { name, format } = store;
    const main = `${store.bucketId}/${name}`;
    if (this.copies.taken.get(`${main}-journal`)?.size) this.playJournal(main);
    const files = this.filesOf(store, base);
    const rules = await askRules();
    let found: Pick<SavedStore, 'print' | 'parts'>;
    try {
      const root = join(this.copies.folder, main);
      if (format === 'files') found = { print: printOfFileSystem(root, files) };
      else if (format === 'leveldb') found = { print: withPlainFiles(printOfLevelDb(`${root}.leveldb`, rules), files) };
      else found = this.printOfDatabase(name, files, base, rules);
    } catch (cause) {
      throw isDamage(cause) ? new TornStore(TORN, { cause }) : cause;
    }
    if (found.print === '') return undefined;
    return found.print === base?.print ? base : { name, format, files, ...found };
  }

  /** A database has one only while it is being made. */
  private playJournal(main: string): void {
    this.copies.assertOwn(main);
    withCopy(join(this.copies.folder, main), (db) => db.pragma('schema_version'));
  }

  private filesOf({ names }: StoreFiles, base: SavedStore | undefined): SavedFile[] {
    const known = new Map(base?.files.map((file) => [file.path, file]));
    return names.flatMap((name): SavedFile[] | SavedFile => {
      if (/-(?:wal|journal)$/.test(name)) return [];
      if (!this.copies.taken.has(name)) return known.get(pathOf(name)) ?? [];
      const image = this.copies.imageOf(name);
      const file = { path: pathOf(name), size: image.size, hashes: hashBlocks(image, this.hashKey), runs: [] };
      this.images.set(file, image);
      return file;
    });
  }

  private printOfDatabase(name: string, files: SavedFile[], base: SavedStore | undefined, rules: PrintRules) {
    const [now, before] = [files, base?.files].map((each) => each?.find(({ path }) => path === name));
    const image = now && this.images.get(now);
    if (!now || !image) return { print: '' };
    if (base && now.hashes === before?.hashes) return base;
    const same = Array.from(
      { length: Math.ceil(now.size / BLOCK_BYTES) },
      (_, block) => !!before && hashAt(now, block * BLOCK_BYTES) === hashAt(before, block * BLOCK_BYTES),
    );
    return printOfSqlite(image, {
      rules,
      earlier: base?.parts ?? [],
      isSame: (block) => !!same[block],
      isThorough:
        this.isThorough || now.size <= QUICKLY_CHECKED_BYTES || same.filter(Boolean).length <= same.length / 2,
    });
  }
}

/** `t` is the origin-private file system, and `p` the persistent one of the older API. */
function printOfFileSystem(root: string, files: SavedFile[]): string {
  const tree = ['t', 'p'].flatMap((type) =>
    [...liveEntries(join(root, type, 'Paths'), (_, value) => value.toString('hex'))].map((entry) => `${type} ${entry}`),
  );
  return tree.some((entry) => entry.includes('CHILD_OF:')) ? withPlainFiles(tree.sort().join('\n'), files) : '';
}

/** Adds the contents of blobs and origin-private files to what a store's database says. */
function withPlainFiles(print: string, files: SavedFile[]): string {
  const contents = files.filter(({ path }) => !DATABASE_FILE.test(path)).map(({ path, hashes }) => `${path} ${hashes}`);
  return print && fingerprint([print, ...contents.sort()].join('\n'));
}
