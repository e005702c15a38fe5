import { pathToFileURL } from 'node:url';
import { zstdDecompressSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { uncompressSync } from 'snappy';
import { MAX_SEARCHED_RECORDS } from '../../../shared/model/record.ts';
import type { StorePart } from '../../../shared/protocol/saves.ts';
import type { FileImage } from '../sqlite/file-image.ts';
import { corruptionError, TablePages } from '../sqlite/pages.ts';
import { liveness, textOfSqliteKey } from './live-record.ts';
import { digestOf, type FingerprintOptions, RecordSum, storeFingerprint } from './record-sum.ts';
import { PartSums, type Table } from './sqlite-parts.ts';

// Read by better-sqlite3 when it opens its first database.
process.env.SQLITE_USE_URI = '1';

const UNCOMPRESS: Record<number, (bytes: Buffer) => Buffer> = {
  1: (bytes) => zstdDecompressSync(bytes),
  2: (bytes) => uncompressSync(bytes) as Buffer,
};

const SCHEMA_QUERIES = [
  'SELECT hex(name), version FROM indexed_db_metadata',
  'SELECT id, hex(name), hex(key_path), auto_increment FROM object_stores',
  'SELECT object_store_id, id, hex(name), hex(key_path), is_unique, multi_entry FROM indexes',
  'SELECT object_store_id, hex(key), blob_row_id FROM blob_references JOIN records ON records.row_id = record_row_id',
];

/** Blobs, and values past 64 KiB. Their IDs start over in a recreated database, so their bytes are hashed too. */
const BLOB_TABLES = [
  { name: 'blobs', blob: 'row_id', details: 'json_array(row_id, mime_type, hex(file_name), last_modified)' },
  { name: 'overflow_blob_chunks', blob: 'blob_row_id', details: 'json_array(blob_row_id, chunk_index)' },
];

export interface SqliteReadOptions {
  options: FingerprintOptions;
  /** The parts of an earlier fingerprint, and whether a block is unchanged since then. */
  earlierParts: StorePart[];
  isSame(block: number): boolean;
  /** Whether SQLite is to check the whole file. */
  checksWholeFile: boolean;
}

/**
 * The fingerprint of an IndexedDB store on the SQLite back end, and the parts that the next one can reuse. Only the
 * records on changed pages are read. Throws if the store is corrupt.
 */
export function fingerprintSqliteStore(
  image: FileImage,
  { options, earlierParts, isSame, checksWholeFile }: SqliteReadOptions,
): { fingerprint: string; parts: StorePart[] } {
  // The file may be a hard link to Chrome's own, so it is opened read-only and without locks, which would make Chrome fail.
  const db = new Database(`${pathToFileURL(image.path)}?vfs=unix-none`, { readonly: true });
  try {
    db.exec('PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; PRAGMA cache_size = -1024');
    const roots = new Map(
      db.prepare<[], [string, number]>('SELECT name, rootpage FROM sqlite_master WHERE rootpage > 0').raw().all(),
    );
    if (!roots.has('records')) return { fingerprint: '', parts: [] };
    if (checksWholeFile && db.pragma('quick_check(1)', { simple: true }) !== 'ok') throw corruptionError();
    const others = new RecordSum();
    for (const query of SCHEMA_QUERIES)
      others.add(digestOf(query, db.prepare(query).raw().all().map(String).sort().join('\n')));
    return image.open((read) => {
      const pages = new TablePages(read, image.size);
      // Damage changes a block too, so checking the changed leaves of all tables and indexes finds it.
      for (const root of checksWholeFile ? [] : roots.values())
        for (const leaf of pages.leavesOf(root)) if (!isSame(pages.blockOf(leaf))) pages.checkLeaf(leaf);
      const sums = new PartSums(
        pages,
        earlierParts.filter(({ blocks }) => blocks.every(isSame)),
      );
      for (const table of BLOB_TABLES) {
        const root = roots.get(table.name);
        if (root)
          others.addSum(sums.sumOf({ name: table.name, root, leavesPerPart: 1, rows: blobRows(db, table) }).text);
      }
      const records = sums.sumOf({
        name: options.hasLiveRecords ? 'records that are not live' : 'records',
        root: roots.get('records') ?? 0,
        leavesPerPart: 16,
        rows: recordRows(db, options.hasLiveRecords),
      });
      return { fingerprint: storeFingerprint(others, records, options), parts: sums.parts };
    });
  } finally {
    db.close();
  }
}

/** A blob that no record refers to is left out. Chrome keeps it only while a page still holds it. */
function blobRows(db: Database.Database, { name, blob, details }: (typeof BLOB_TABLES)[number]): Table['rows'] {
  const select = db.prepare<[number, number], [details: string, isInUse: number, bytes: Buffer]>(`
    SELECT ${details},
      EXISTS (SELECT 1 FROM blob_references WHERE blob_row_id = ${name}.${blob} AND record_row_id IS NOT NULL),
      coalesce(bytes, x'')
    FROM ${name} WHERE row_id BETWEEN ? AND ?`);
  return function* (firstId, lastId) {
    for (const [details, isInUse, bytes] of select.raw().iterate(firstId, lastId)) {
      yield isInUse ? { digest: digestOf(details, bytes) } : { dependsOnOtherRows: true };
    }
  };
}

function recordRows(db: Database.Database, hasLiveRecords: boolean): Table['rows'] {
  const select = db.prepare<[number, number], [store: number, key: string, compression: number, value: Buffer]>(
    'SELECT object_store_id, hex(key), compression_type, value FROM records WHERE row_id BETWEEN ? AND ?',
  );
  const recordAt = db.prepare(`SELECT 1 FROM records WHERE object_store_id = ? LIMIT 1 OFFSET ${MAX_SEARCHED_RECORDS}`);
  const searched = new Map<number, boolean>();
  const isSearched = (store: number) => {
    if (!searched.has(store)) searched.set(store, !recordAt.get(store));
    return searched.get(store);
  };
  return function* (firstId, lastId) {
    for (const [store, key, compression, bytes] of select.raw().iterate(firstId, lastId)) {
      const record = {
        key: () => textOfSqliteKey(Buffer.from(key, 'hex')),
        value: () => UNCOMPRESS[compression]?.(bytes) ?? bytes,
      };
      const live = hasLiveRecords && liveness(record, bytes.length);
      const isLive = live === 'always' || (live === 'if-searched' && isSearched(store));
      yield {
        digest: isLive ? undefined : digestOf(`${store} ${key}`, bytes),
        dependsOnOtherRows: live === 'if-searched',
      };
    }
  };
}
