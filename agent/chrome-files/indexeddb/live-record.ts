import { Deserializer } from 'node:v8';
import { cloneCodec } from '../../../shared/model/clone-codec.ts';
import { isCredential, MAX_TOKEN_LENGTH, TOKEN_HINT } from '../../../shared/model/credential.ts';
import { recordMark } from '../../../shared/model/record.ts';
import type { ByteReader } from '../leveldb/format.ts';

/** An IndexedDB record in Chrome's own encodings. */
export interface StoredRecord {
  /** Empty unless the key is a string. */
  key(): string;
  value(): Buffer;
}

/** Larger records are not decoded. They count as saved data, even if they also sync live. */
const MAX_BYTES = MAX_TOKEN_LENGTH / 8;
/** Blink's envelope is 0xff and a version, and from version 21 on also 0xfe and 12 bytes. V8's header follows. */
const [TRAILER_TAG, TRAILER_OFFSET_BYTES] = [0xfe, 13];
/** Node refuses a later version than its own, although later ones encode small values in the same way. */
const V8_HEADER = Buffer.of(0xff, 15);

const codec = cloneCodec();

/** Without its zero bytes, ASCII in a two-byte string reads like any other. */
const textOf = (bytes: Buffer) => bytes.toString('latin1').replaceAll('\0', '');

/**
 * Whether a record syncs live, so that a change to it needs no save: always, or only if its store is small enough for
 * live sync to search. The rule is live sync's own, `isCredential`. A record that cannot be decoded counts as not live,
 * since a needless save loses nothing.
 */
export function liveness(record: StoredRecord, storedSize: number): 'always' | 'if-searched' | undefined {
  if (storedSize > MAX_BYTES) return undefined;
  const [key, bytes] = [record.key(), record.value()];
  // The hint only spares most records the decoding.
  if (bytes.length > MAX_BYTES || !TOKEN_HINT.test(key + textOf(bytes))) return undefined;
  const value = decodeValue(bytes);
  if (!value || !isCredential({ ...recordMark(''), name: JSON.stringify(key), value })) return undefined;
  return TOKEN_HINT.test(key) ? 'always' : 'if-searched';
}

/** The value as live sync encodes it. Undefined if it holds an object of the browser's, such as a key or a blob. */
function decodeValue(bytes: Buffer): string | undefined {
  const envelopeBytes = bytes[2] === TRAILER_TAG ? 2 + TRAILER_OFFSET_BYTES : 2;
  try {
    const deserializer = new Deserializer(Buffer.concat([V8_HEADER, bytes.subarray(envelopeBytes + V8_HEADER.length)]));
    deserializer.readHeader();
    const { tree, isPortable } = codec.encode(deserializer.readValue(), MAX_TOKEN_LENGTH);
    return isPortable ? JSON.stringify(tree) : undefined;
  } catch {
    return undefined;
  }
}

/** SQLite's keys sort as bytes: a type, then each ASCII character raised by one, then a zero. */
export function textOfSqliteKey(key: Buffer): string {
  return key[0] === 0x30 ? textOf(Buffer.from(key.subarray(1, -1).map((byte) => byte - 1))) : '';
}

/** LevelDB's keys have a type, a length, and UTF-16. */
export function textOfLevelDbKey(key: ByteReader): string {
  return key.byte() === 1 ? textOf(key.take(key.varint() * 2)) : '';
}
