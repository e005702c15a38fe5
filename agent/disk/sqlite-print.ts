import { pathToFileURL } from 'node:url';
import Database from 'better-sqlite3';
import { uncompressSync } from 'snappy';
import { ZSTDDecoder } from 'zstddec';
import { release } from '../../shared/buffers.ts';
import { MAX_SEARCHED_RECORDS } from '../../shared/model/record.ts';
import { BLOCK_BYTES, type StorePart } from '../../shared/protocol/saves.ts';
import type { FileImage } from './file-image.ts';
import { liveness, textOfSqliteKey } from './live-record.ts';
import { digestOf, printOf, RecordSum } from './record-sum.ts';
import { TablePages } from './sqlite-pages.ts';

// Read by better-sqlite3 when it opens its first database.
process.env.SQLITE_USE_URI = '1';

const zstd = new ZSTDDecoder();
await zstd.init();

const UNCOMPRESS: Record<number, (bytes: Buffer) => Buffer> = {
  1: (bytes) => Buffer.from(zstd.decode(bytes).buffer),
  2: (bytes) => uncompressSync(bytes) as Buffer,
};

const SCHEMA_QUERIES = [
  'SELECT hex(name), version FROM indexed_db_metadata',
  'SELECT id, hex(name), hex(key_path), auto_increment FROM object_stores',
  'SELECT object_store_id, id, hex(name), hex(key_path), is_unique, multi_entry FROM indexes',
  // A blob never changes and its number is never used again, so the number stands for its bytes.
  'SELECT object_store_id, hex(key), blob_row_id FROM blob_references JOIN records ON records.row_id = record_row_id',
];

/** One leaf in so many ends a part. It goes by the leaf's own number, so that a change elsewhere moves no boundary. */
const LEAVES_A_PART = 16;
const endsPart = (leaf: number) => (Math.imul(leaf, 0x9e3779b1) >>> 0) / 2 ** 32 < 1 / LEAVES_A_PART;

export interface Reading {
  hasLiveRecords: boolean;
  /** Parts of an earlier print whose blocks are all still the same. */
  unchanged: StorePart[];
  /** Whether to check the whole file even though most of it is unchanged. */
  isThorough: boolean;
}

/**
 * The print of a store of the SQLite back end, and the parts from which the next one is made: only the records on
 * changed pages are read. Throws for a store that is torn.
 */
export function printOfSqlite(image: FileImage, reading: Reading): { print: string; parts: StorePart[] } {
  // The file may be Chrome's own: a lock of ours would make Chrome fail, and nothing may be written.
  const db = new Database(`${pathToFileURL(image.path)}?vfs=unix-none`, { readonly: true });
  try {
    db.exec('PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; PRAGMA cache_size = -1024');
    const root = db.prepare<[], number>("SELECT rootpage FROM sqlite_master WHERE name = 'records'").pluck().get();
    if (!root) return { print: '', parts: [] };
    const schema = new RecordSum();
    for (const query of SCHEMA_QUERIES)
      schema.add(digestOf(query, db.prepare(query).raw().all().map(String).sort().join('\n')));
    const { records, parts } = image.open((read) => sumRecords(db, new TablePages(read, image.size), root, reading));
    return { print: printOf(schema, records, reading.hasLiveRecords), parts };
  } finally {
    db.close();
  }
}

function sumRecords(db: Database.Database, pages: TablePages, root: number, reading: Reading) {
  const runs: number[][] = [[]];
  for (const leaf of pages.leavesOf(root)) {
    runs.at(-1)?.push(leaf);
    if (endsPart(leaf)) runs.push([]);
  }
  const idOf = (leaves: number[]) => digestOf(`${reading.hasLiveRecords}`, `${leaves}`).toString('base64url', 0, 12);
  const known = new Map(reading.unchanged.map((part) => [part.id, part]));
  const isMostlyNew = known.size <= runs.length / 2;
  if ((isMostlyNew || reading.isThorough) && db.pragma('quick_check(1)', { simple: true }) !== 'ok')
    throw new Error('a database is damaged');

  const readPart = partReader(db, pages, reading.hasLiveRecords);
  const result = { records: new RecordSum(), parts: [] as StorePart[] };
  for (const leaves of runs) {
    const id = idOf(leaves);
    const { sum, blocks } = known.get(id) ?? readPart(leaves);
    result.records.addSum(sum);
    if (blocks?.length) result.parts.push({ id, sum, blocks });
  }
  return result;
}

/** A part whose sum depends on the size of a whole store comes without its blocks, and is read each time. */
function partReader(db: Database.Database, pages: TablePages, hasLiveRecords: boolean) {
  const select = db
    .prepare<[number, number], [store: number, key: string, compression: number, value: Buffer]>(
      'SELECT object_store_id, hex(key), compression_type, value FROM records WHERE row_id BETWEEN ? AND ?',
    )
    .raw();
  const recordAt = db.prepare(`SELECT 1 FROM records WHERE object_store_id = ? LIMIT 1 OFFSET ${MAX_SEARCHED_RECORDS}`);
  const searched = new Map<number, boolean>();
  const isSearched = (store: number) => searched.get(store) ?? searched.set(store, !recordAt.get(store)).get(store);

  return (leaves: number[]): { sum: string; blocks?: number[] } => {
    const rows = leaves.map((leaf) => pages.rowsOf(leaf));
    const ids = rows.flatMap((each) => each.ids);
    const sum = new RecordSum();
    let [unread, standsAlone] = [ids.length, true];
    for (const [store, key, compression, bytes] of select.iterate(ids[0] ?? 1, ids.at(-1) ?? 0)) {
      const record = {
        key: () => textOfSqliteKey(Buffer.from(key, 'hex')),
        value: () => UNCOMPRESS[compression]?.(bytes) ?? bytes,
      };
      const live = hasLiveRecords && liveness(record, bytes.length);
      if (live === 'if-searched') standsAlone = false;
      if (!live || (live === 'if-searched' && !isSearched(store))) sum.add(digestOf(`${store} ${key}`, bytes));
      release(bytes);
      unread--;
    }
    if (unread !== 0) throw new Error('a database is damaged');
    const used = [...leaves, ...rows.flatMap((each) => each.overflow)];
    const blocks = new Set(used.map((page) => Math.floor(pages.positionOf(page) / BLOCK_BYTES)));
    return { sum: sum.text, blocks: standsAlone ? [...blocks] : undefined };
  };
}
