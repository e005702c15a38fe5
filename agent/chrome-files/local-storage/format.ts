import { join } from 'node:path';
import { parseStorageKey } from '../../../shared/model/storage-key.ts';

/*
 * Chrome keeps an entry under `_<storage key>\0<name>`. A name or value starts with a byte that gives its encoding:
 * 1 for Latin-1, 0 for UTF-16. A first-party storage key has no trailing slash here.
 */

export function localStorageFolder(userDataDir: string): string {
  return join(userDataDir, 'Default', 'Local Storage', 'leveldb');
}

/** Where a Chrome with one of the `DomStorageSqlite` features keeps local storage instead. */
export function localStorageSqliteFiles(userDataDir: string): string[] {
  return ['', '-wal', '-shm', '-journal'].map((suffix) => join(userDataDir, 'Default', `LocalStorage${suffix}`));
}

export function encodeText(text: string): Buffer {
  const isLatin1 = !/[\u0100-\uffff]/.test(text);
  return Buffer.concat([Buffer.of(isLatin1 ? 1 : 0), Buffer.from(text, isLatin1 ? 'latin1' : 'utf16le')]);
}

export function decodeText(bytes: Buffer): string {
  return bytes.toString(bytes[0] === 1 ? 'latin1' : 'utf16le', 1);
}

const spell = (storageKey: string) => storageKey.replace(/\/$/, '');

export function encodeKey(storageKey: string, name: string): Buffer {
  return Buffer.concat([Buffer.from(`_${spell(storageKey)}\0`), encodeText(name)]);
}

/** Undefined for Chrome's own bookkeeping, and for storage that is not a web site's. */
export function decodeKey(key: Buffer): { storageKey: string; name: string } | undefined {
  const end = key.indexOf(0);
  if (key.toString('latin1', 0, 1) !== '_' || end < 0) return undefined;
  const spelled = key.toString('latin1', 1, end);
  const storageKey = spelled.includes('^') ? spelled : `${spelled}/`;
  return parseStorageKey(storageKey) && { storageKey, name: decodeText(key.subarray(end + 1)) };
}

const MICROSECONDS_BEFORE_1970 = 11_644_473_600_000_000n;

function varint(number: bigint): number[] {
  return number < 128n ? [Number(number)] : [Number(number & 127n) | 128, ...varint(number >> 7n)];
}

/** Without this row Chrome does not know that the origin has data, and "clear all" would pass it over. */
export function encodeUsage(storageKey: string, bytes: number, now: number): { key: Buffer; value: Buffer } {
  const modified = BigInt(now) * 1000n + MICROSECONDS_BEFORE_1970;
  return {
    key: Buffer.from(`META:${spell(storageKey)}`),
    value: Buffer.of(8, ...varint(modified), 16, ...varint(BigInt(bytes))),
  };
}
