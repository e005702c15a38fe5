import { uncompressSync } from 'snappy';
import { MAX_SEARCHED_RECORDS } from '../../../shared/model/record.ts';
import { readEntries } from '../leveldb/entries.ts';
import { ByteReader } from '../leveldb/format.ts';
import { liveness, type StoredRecord, textOfLevelDbKey } from './live-record.ts';
import { digestOf, type FingerprintOptions, RecordSum, storeFingerprint } from './record-sum.ts';

/** A LevelDB entry that counts for the fingerprint: a record, a blob list, or a part of the schema. */
interface StoreEntry {
  database: number | undefined;
  name: string;
  bytes: Uint8Array;
  record?: StoredRecord & { store: string };
}

/** The fingerprint of an IndexedDB store on the LevelDB back end, read from a copy. Throws if the store is corrupt. */
export function fingerprintLevelDbStore(folder: string, options: FingerprintOptions): string {
  const entries = readEntries(folder, (key, value) => {
    const { database, name, bytes, record } = parseEntry(key, value) ?? {};
    if (!name || !bytes) return undefined;
    const live = options.hasLiveRecords && record && liveness(record, bytes.length);
    return { database, digest: digestOf(name, bytes), store: record?.store, live };
  });
  const sizes = new Map<string | undefined, number>();
  for (const { store } of entries.values()) sizes.set(store, (sizes.get(store) ?? 0) + 1);
  const saved = [...entries.values()].filter(
    ({ store, live }) => !live || (live === 'if-searched' && (sizes.get(store) ?? 0) > MAX_SEARCHED_RECORDS),
  );
  // All of an origin's databases share this store, and an empty one beside them is no change.
  const inUse = new Set(saved.flatMap(({ database, store }) => (store ? database : [])));
  const [schema, records] = [new RecordSum(), new RecordSum()];
  for (const { database, digest, store } of saved)
    if (inUse.size === 0 || inUse.has(database)) (store ? records : schema).add(digest);
  return storeFingerprint(schema, records, options);
}

const INDEX = { records: 1, blobs: 3 };
const METADATA = { databaseName: 201, version: 4, objectStore: 50, index: 100 };
const WRAPPED_IN_SNAPPY = Buffer.from([0xff, 0x11, 0x02]);

/** A key starts with the numbers of its database, object store and index. Counters and journals are left out. */
function parseEntry(key: Buffer, stored: Buffer): StoreEntry | undefined {
  const reader = new ByteReader(key);
  const widths = reader.byte();
  const [database, store, index] = [widths >> 5, (widths >> 2) & 7, widths & 3].map((width) =>
    reader.take(width + 1).readUIntLE(0, Math.min(width + 1, 6)),
  );
  const entry = { database, name: key.toString('hex'), bytes: stored };
  if (store === 0) {
    const type = reader.byte();
    if (database === 0)
      return type === METADATA.databaseName ? { ...entry, database: stored.readUIntLE(0, stored.length) } : undefined;
    const isName = (type === METADATA.objectStore || type === METADATA.index) && key.at(-1) === 0;
    return isName || type === METADATA.version ? entry : undefined;
  }
  if (index !== INDEX.records) return index === INDEX.blobs ? entry : undefined;
  const record = new ByteReader(stored);
  const _writeCount = record.varint();
  const bytes = record.take();
  const isCompressed = bytes.subarray(0, 3).equals(WRAPPED_IN_SNAPPY);
  const value = () => (isCompressed ? (uncompressSync(bytes.subarray(3)) as Buffer) : bytes);
  return { ...entry, bytes, record: { store: `${database} ${store}`, key: () => textOfLevelDbKey(reader), value } };
}
