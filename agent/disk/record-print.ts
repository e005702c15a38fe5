import { createHash } from 'node:crypto';
import { uncompressSync } from 'snappy';
import { ZSTDDecoder } from 'zstddec';
import { MAX_SEARCHED_RECORDS } from '../../shared/model/record.ts';
import { hasTable, withCopy } from './chrome-database.ts';
import { liveEntries } from './leveldb-entries.ts';
import { ByteReader } from './leveldb-format.ts';
import { liveness, type StoredRecord, textOfLevelDbKey, textOfSqliteKey } from './live-record.ts';

const zstd = new ZSTDDecoder();
await zstd.init();

/** A piece of a database's state: a record, or a part of its schema. */
interface Fact {
  name: string;
  bytes: Uint8Array;
  record?: StoredRecord & { store: string };
}

/**
 * The hash of an IndexedDB store's schema and records, from a copy of it. Chrome rewrites the files when a site merely
 * opens them, so only this tells a real change. It is empty for a store that holds nothing, and throws for one that is
 * torn. Records that sync live are left out, and a store with no other is nothing: the agent may have made it, and its
 * save must not beat that of the orb in which the site really ran.
 */
export function printOfRecords(format: 'sqlite' | 'leveldb', path: string, hasLiveRecords: boolean): string {
  const summaryOf = ({ name, bytes, record }: Fact) => ({
    digest: createHash('sha256').update(`${name}\n`).update(bytes).digest(),
    store: record?.store,
    live: hasLiveRecords ? record && liveness(record, bytes.length) : undefined,
  });
  let holdsOthers = !hasLiveRecords;
  // The digests are combined in a way that ignores their order, which compaction changes.
  const sum = Buffer.alloc(16);
  const add = (digest: Buffer) => {
    for (let at = 0; at < sum.length; at += 4) sum.writeInt32LE(sum.readInt32LE(at) ^ digest.readInt32LE(at), at);
  };
  const stores = new Map<string | undefined, { others: number; ifSearched: Buffer[] }>();
  const take = ({ digest, store, live }: ReturnType<typeof summaryOf>) => {
    const counted = stores.get(store) ?? { others: 0, ifSearched: [] };
    stores.set(store, counted);
    if (live === 'if-searched') counted.ifSearched.push(digest);
    else counted.others++;
    if (!live) add(digest);
    holdsOthers ||= !live && store !== undefined;
  };
  if (format === 'sqlite') walkSqlite(path, (fact) => take(summaryOf(fact)));
  else {
    const summaries = liveEntries(path, (key, value) => {
      const fact = factOfLevelDbEntry(key, value);
      return fact && summaryOf(fact);
    });
    for (const summary of summaries.values()) take(summary);
  }
  for (const { others, ifSearched } of stores.values()) {
    if (others + ifSearched.length <= MAX_SEARCHED_RECORDS) continue;
    ifSearched.forEach(add);
    holdsOthers = true;
  }
  return holdsOthers && sum.some(Boolean) ? sum.toString('base64url') : '';
}

const SCHEMA_QUERIES = [
  'SELECT hex(name), version FROM indexed_db_metadata',
  'SELECT id, hex(name), hex(key_path), auto_increment FROM object_stores',
  'SELECT object_store_id, id, hex(name), hex(key_path), is_unique, multi_entry FROM indexes',
  // A blob never changes and its number is never used again, so the number stands for its bytes.
  'SELECT object_store_id, hex(key), blob_row_id FROM blob_references JOIN records ON records.row_id = record_row_id',
];

const UNCOMPRESS: Record<number, (bytes: Buffer) => Buffer> = {
  1: (bytes) => Buffer.from(zstd.decode(bytes).buffer),
  2: (bytes) => uncompressSync(bytes) as Buffer,
};

function walkSqlite(path: string, visit: (fact: Fact) => void): void {
  withCopy(path, (db) => {
    if (db.pragma('quick_check(1)', { simple: true }) !== 'ok') throw new Error('a database is damaged');
    if (!hasTable(db, 'records')) return;
    for (const query of SCHEMA_QUERIES) {
      visit({ name: query, bytes: Buffer.from(db.prepare(query).raw().all().map(String).sort().join('\n')) });
    }
    const records = db.prepare<[], [string, number, Buffer]>(
      "SELECT object_store_id || ' ' || hex(key), compression_type, value FROM records",
    );
    for (const [name, compression, bytes] of records.raw().iterate()) {
      const [store = '', key = ''] = name.split(' ');
      visit({
        name,
        bytes,
        record: {
          store,
          key: () => textOfSqliteKey(Buffer.from(key, 'hex')),
          value: () => UNCOMPRESS[compression]?.(bytes) ?? bytes,
        },
      });
    }
  });
}

const INDEX = { records: 1, blobs: 3 };
const METADATA = { databaseName: 201, version: 4, objectStore: 50, index: 100 };
const WRAPPED_IN_SNAPPY = Buffer.from([0xff, 0x11, 0x02]);

/** A key starts with the numbers of its database, object store and index. Counters and journals are no facts. */
function factOfLevelDbEntry(key: Buffer, stored: Buffer): Fact | undefined {
  const reader = new ByteReader(key);
  const widths = reader.byte();
  const [database, store, index] = [widths >> 5, (widths >> 2) & 7, widths & 3].map((width) =>
    reader.take(width + 1).readUIntLE(0, Math.min(width + 1, 6)),
  );
  const fact = { name: key.toString('hex'), bytes: stored };
  if (store === 0) {
    const type = reader.byte();
    if (database === 0) return type === METADATA.databaseName ? fact : undefined;
    const isName = (type === METADATA.objectStore || type === METADATA.index) && key.at(-1) === 0;
    return isName || type === METADATA.version ? fact : undefined;
  }
  if (index !== INDEX.records) return index === INDEX.blobs ? fact : undefined;
  const record = new ByteReader(stored);
  const _writeCount = record.varint();
  const bytes = record.take();
  const isCompressed = bytes.subarray(0, 3).equals(WRAPPED_IN_SNAPPY);
  const value = () => (isCompressed ? (uncompressSync(bytes.subarray(3)) as Buffer) : bytes);
  return { ...fact, bytes, record: { store: `${database} ${store}`, key: () => textOfLevelDbKey(reader), value } };
}
