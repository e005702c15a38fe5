import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import type { Item } from './item.ts';

const HASH_LENGTH = 32;

/** A short hash of a text, or the text itself if it is short. JSON keeps unpaired surrogates distinct, unlike UTF-8. */
export function fingerprint(text: string): string {
  if (text.length < HASH_LENGTH) return text;
  return bytesToHex(sha256(utf8ToBytes(JSON.stringify(text)))).slice(0, HASH_LENGTH);
}

const fingerprints = new WeakMap<Item, string>();

export function fingerprintOfItem(item: Item): string {
  if (item.value.length < HASH_LENGTH) return item.value;
  const result = fingerprints.get(item) ?? fingerprint(item.value);
  fingerprints.set(item, result);
  return result;
}

/** A digest that is equal for two copies of a profile exactly when they have the same version of every site. */
export function profileDigest(versions: Iterable<readonly [site: string, version: string]>): string {
  const lines = [...versions].filter(([, version]) => version !== '').map(([site, version]) => `${site} ${version}`);
  return fingerprint(lines.sort().join('\n'));
}
