import { isToken, MAX_TOKEN_LENGTH, TOKEN_HINT } from '../../../shared/model/credential.ts';
import type { ByteReader } from '../leveldb/format.ts';

/** An IndexedDB record in Chrome's own encodings. */
export interface StoredRecord {
  /** Its text, if it is a string. */
  key(): string;
  value(): Buffer;
}

/** As JSON a value can be several times as long as here, and past its limit it would not sync live. */
const MAX_BYTES = MAX_TOKEN_LENGTH / 8;
/** V8 writes a string as a tag (`"` or `c`), its length and its text. This is a name, then a string with text. */
const TOKEN_PROPERTY = /["c][^!-~]((?:access|refresh|id|auth|session|bearer)[_-]?token|token|jwt)["c]./is;
/** V8's tag for an object of the browser's, then Blink's for a key, a blob or a file. */
const BROWSER_OBJECT = /\\[KieL]/;

/** Without its zero bytes, ASCII in a two-byte string reads like any other. */
const textOf = (bytes: Buffer) => bytes.toString('latin1').replaceAll('\0', '');

/**
 * Whether a record syncs live, so that a change to it is no reason for a save: always, or only in a store that is
 * small enough to be searched. In doubt it does not, since a needless save loses nothing.
 */
export function liveness(record: StoredRecord, size: number): 'always' | 'if-searched' | undefined {
  if (size > MAX_BYTES) return undefined;
  const bytes = record.value();
  const [key, value] = [record.key(), textOf(bytes)];
  if (bytes.length > MAX_BYTES || !TOKEN_HINT.test(key + value) || BROWSER_OBJECT.test(value)) return undefined;
  if (!isToken(key, value.replace(TOKEN_PROPERTY, '"$1":"x'))) return undefined;
  return TOKEN_HINT.test(key) ? 'always' : 'if-searched';
}

/** SQLite's keys sort as bytes: a type, then each ASCII character raised by one, then a zero. */
export function textOfSqliteKey(key: Buffer): string {
  return key[0] === 0x30 ? textOf(Buffer.from(key.subarray(1, -1).map((byte) => byte - 1))) : '';
}

/** LevelDB's have a type, a length, and UTF-16. */
export function textOfLevelDbKey(key: ByteReader): string {
  return key.byte() === 1 ? textOf(key.take(key.varint() * 2)) : '';
}
