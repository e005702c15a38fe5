import { uncompressSync } from 'snappy';
import { LogReader, writesOf } from './log.ts';

/** A null value is a deletion. */
export type Visit = (key: Buffer, value: Buffer | null, sequence: number) => void;

export class ByteReader {
  private at = 0;
  constructor(private readonly bytes: Buffer) {}

  get isDone(): boolean {
    return this.at >= this.bytes.length;
  }

  byte(): number {
    return this.bytes.readUInt8(this.at++);
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  take(length = this.bytes.length - this.at): Buffer {
    if (this.at + length > this.bytes.length) throw new RangeError('a LevelDB record is cut short');
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }
}

const PUT = 1;

export function readLog(log: Buffer, visit: Visit): void {
  for (const batch of new LogReader().records(log)) {
    let sequence = batch.readUIntLE(0, 6);
    for (const [key, value] of writesOf(batch)) visit(key, value, sequence++);
  }
}

const EDIT = { comparator: 1, log: 2, compactionPoint: 5, tableRemoved: 6, tableAdded: 7 };
/** The fields that follow each tag in a manifest: `n` is a number and `s` a string. The other tags have one number. */
const EDIT_FIELDS = {
  [EDIT.comparator]: 's',
  [EDIT.compactionPoint]: 'ns',
  [EDIT.tableRemoved]: 'nn',
  [EDIT.tableAdded]: 'nnnss',
};

/** The numbers of the current tables, and of the oldest log that has not been compacted into them. */
export function readManifest(manifest: Buffer): { tables: Set<number>; firstLog: number } {
  const live = { tables: new Set<number>(), firstLog: 0 };
  for (const edit of new LogReader().records(manifest).map((record) => new ByteReader(record))) {
    while (!edit.isDone) {
      const tag = edit.varint();
      const fields = [...(EDIT_FIELDS[tag] ?? 'n')];
      const [first = 0, second = 0] = fields.map((field) =>
        field === 'n' ? edit.varint() : edit.take(edit.varint()).length,
      );
      if (tag === EDIT.log) live.firstLog = first;
      if (tag === EDIT.tableRemoved) live.tables.delete(second);
      if (tag === EDIT.tableAdded) live.tables.add(second);
    }
  }
  return live;
}

const TABLE_MAGIC = Buffer.from('57fb808b247547db', 'hex');
const TABLE_FOOTER = 48;
const SNAPPY = 1;

export function readTable(table: Buffer, visit: Visit): void {
  if (!table.subarray(-TABLE_MAGIC.length).equals(TABLE_MAGIC)) throw new RangeError('a LevelDB table is cut short');
  const blockAt = (handle: ByteReader) => {
    const block = new ByteReader(table.subarray(handle.varint()));
    const bytes = block.take(handle.varint());
    return block.byte() === SNAPPY ? (uncompressSync(bytes) as Buffer) : bytes;
  };
  const footer = new ByteReader(table.subarray(-TABLE_FOOTER));
  const _filters = blockAt(footer);
  for (const [, handle] of entriesOf(blockAt(footer))) {
    for (const [key, value] of entriesOf(blockAt(new ByteReader(handle)))) {
      const tag = key.length - 8;
      visit(key.subarray(0, tag), key[tag] === PUT ? value : null, key.readUIntLE(tag + 1, 6));
    }
  }
}

function* entriesOf(block: Buffer): Generator<[key: Buffer, value: Buffer]> {
  const restartPoints = block.readUInt32LE(block.length - 4);
  const reader = new ByteReader(block.subarray(0, block.length - 4 * (restartPoints + 1)));
  for (let key = Buffer.alloc(0); !reader.isDone;) {
    const [shared, added, valueLength] = [reader.varint(), reader.varint(), reader.varint()];
    key = Buffer.concat([key.subarray(0, shared), reader.take(added)]);
    yield [key, reader.take(valueLength)];
  }
}
