import { join } from 'node:path';
import { parseStorageKey } from '../../../shared/model/storage-key.ts';
import { chromeTimeNow } from '../chrome-time.ts';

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

const withoutSlash = (storageKey: string) => storageKey.replace(/\/$/, '');

export function encodeKey(storageKey: string, name: string): Buffer {
  return Buffer.concat([Buffer.from(`_${withoutSlash(storageKey)}\0`), encodeText(name)]);
}

/** Undefined for Chrome's own bookkeeping, and for storage that is not a web site's. */
export function decodeKey(key: Buffer): { storageKey: string; name: string } | undefined {
  const end = key.indexOf(0);
  if (key.toString('latin1', 0, 1) !== '_' || end < 0) return undefined;
  const stored = key.toString('latin1', 1, end);
  const storageKey = stored.includes('^') ? stored : `${stored}/`;
  return parseStorageKey(storageKey) && { storageKey, name: decodeText(key.subarray(end + 1)) };
}

function varint(number: bigint): number[] {
  return number < 128n ? [Number(number)] : [Number(number & 127n) | 128, ...varint(number >> 7n)];
}

/** Without this row Chrome does not know that the origin has data, and "clear all" would skip it. */
export function encodeUsage(storageKey: string, bytes: number): { key: Buffer; value: Buffer } {
  return {
    key: Buffer.from(`META:${withoutSlash(storageKey)}`),
    value: Buffer.of(8, ...varint(chromeTimeNow()), 16, ...varint(BigInt(bytes))),
  };
}
