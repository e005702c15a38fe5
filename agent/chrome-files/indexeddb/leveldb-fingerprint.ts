import { uncompressSync } from 'snappy';
import { MAX_SEARCHED_RECORDS } from '../../../shared/model/record.ts';
import { liveEntries } from '../leveldb/entries.ts';
import { ByteReader } from '../leveldb/format.ts';
import { liveness, type StoredRecord, textOfLevelDbKey } from './live-record.ts';
import { digestOf, type PrintRules, printOf, RecordSum } from './record-sum.ts';

/** A piece of a database's state: a record, or a part of its schema. */
interface Fact {
  database: number | undefined;
  name: string;
  bytes: Uint8Array;
  record?: StoredRecord & { store: string };
}

/** The print of a store of the LevelDB back end, from a copy of it. Throws for one that is torn. */
export function printOfLevelDb(folder: string, rules: PrintRules): string {
  const facts = liveEntries(folder, (key, value) => {
    const { database, name, bytes, record } = factOfLevelDbEntry(key, value) ?? {};
    if (!name || !bytes) return undefined;
    const live = rules.hasLiveRecords && record && liveness(record, bytes.length);
    return { database, digest: digestOf(name, bytes), store: record?.store, live };
  });
  const sizes = new Map<string | undefined, number>();
  for (const { store } of facts.values()) sizes.set(store, (sizes.get(store) ?? 0) + 1);
  const saved = [...facts.values()].filter(
    ({ store, live }) => !live || (live === 'if-searched' && (sizes.get(store) ?? 0) > MAX_SEARCHED_RECORDS),
  );
  // All of an origin's databases share this store, and an empty one beside them is no change.
  const inUse = new Set(saved.flatMap(({ database, store }) => (store ? database : [])));
  const [schema, records] = [new RecordSum(), new RecordSum()];
  for (const { database, digest, store } of saved)
    if (inUse.size === 0 || inUse.has(database)) (store ? records : schema).add(digest);
  return printOf(schema, records, rules);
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
  const fact = { database, name: key.toString('hex'), bytes: stored };
  if (store === 0) {
    const type = reader.byte();
    if (database === 0)
      return type === METADATA.databaseName ? { ...fact, database: stored.readUIntLE(0, stored.length) } : undefined;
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
