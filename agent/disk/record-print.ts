import { createHash } from 'node:crypto';
import { uncompressSync } from 'snappy';
import { ZSTDDecoder } from 'zstddec';
import { isCredential, MAX_TOKEN_LENGTH } from '../../shared/model/credential.ts';
import { hasTable, withCopy } from './chrome-database.ts';
import { liveEntries } from './leveldb-entries.ts';
import { ByteReader } from './leveldb-format.ts';

const zstd = new ZSTDDecoder();
await zstd.init();

const MAY_HOLD_TOKEN = /eyJ|token|jwt/i;
/** V8 serializes a string as a tag (`"` or `c`), its length and its text. This is a name, then a string with text. */
const TOKEN_PROPERTY = /["c][^!-~](?:(?:access|refresh|id|auth|session|bearer)[_-]?token|token|jwt)["c]./is;

/** Whether a record's serialized value is a sign-in. Those sync live, so a change to one is no reason for a save. */
export function holdsToken(value: Buffer): boolean {
  if (value.length > MAX_TOKEN_LENGTH) return false;
  // Without its zero bytes, ASCII in a two-byte string reads like any other.
  const text = value.toString('latin1').replaceAll('\0', '');
  if (!MAY_HOLD_TOKEN.test(text)) return false;
  return TOKEN_PROPERTY.test(text) || isCredential({ kind: 'entry', storageKey: '', name: '', value: text });
}

/** A piece of a database's state: a record, or a part of its schema, which has no `value`. */
interface Fact {
  name: string;
  bytes: Uint8Array;
  value?: () => Buffer;
}

const digestOf = ({ name, bytes, value }: Fact) =>
  value && bytes.length <= MAX_TOKEN_LENGTH && holdsToken(value())
    ? undefined
    : createHash('sha256').update(`${name}\n`).update(bytes).digest();

/**
 * The hash of an IndexedDB store's schema and live records, from a copy of it. Chrome rewrites the files when a site
 * merely opens them, so only this tells a real change. It is empty for a store that holds nothing, and throws
 * for one that is torn.
 */
export function printOfRecords(format: 'sqlite' | 'leveldb', path: string): string {
  // The digests are combined in a way that ignores their order, which compaction changes.
  const sum = Buffer.alloc(16);
  const add = (digest: Buffer | undefined) => {
    for (let at = 0; digest && at < sum.length; at += 4)
      sum.writeInt32LE(sum.readInt32LE(at) ^ digest.readInt32LE(at), at);
  };
  if (format === 'sqlite') walkSqlite(path, (fact) => add(digestOf(fact)));
  else {
    const digests = liveEntries(path, (key, value) => {
      const fact = factOfLevelDbEntry(key, value);
      return fact && digestOf(fact);
    });
    for (const digest of digests.values()) add(digest);
  }
  return sum.some(Boolean) ? sum.toString('base64url') : '';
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
      visit({ name, bytes, value: () => UNCOMPRESS[compression]?.(bytes) ?? bytes });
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
  return { ...fact, bytes, value: () => (isCompressed ? (uncompressSync(bytes.subarray(3)) as Buffer) : bytes) };
}
