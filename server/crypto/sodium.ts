import wrappers from 'libsodium-wrappers';
import { writeRandom } from './random.ts';

// libsodium's C functions, called on one reused block of its memory. Its JavaScript wrappers allocate for every
// argument and result, which for a record of ordinary size costs more than the cryptography does.

await wrappers.ready;

export const KEY_BYTES = 32;
const NONCE_BYTES = 24;
const TAG_BYTES = 16;
const HASH_BYTES = 16;
const BLOCK_BYTES = 64 * 1024;
const NULL = 0;

/** Every argument is an address or a length, and a 64-bit length is two: its low half and its high half. */
type CFunction = (...args: number[]) => number;
type Name = 'malloc' | 'free' | 'crypto_generichash' | `crypto_aead_xchacha20poly1305_ietf_${'encrypt' | 'decrypt'}`;
const c = (wrappers as unknown as { libsodium: Record<`_${Name}`, CFunction> & { HEAPU8: Uint8Array } }).libsodium;

const block = c._malloc(BLOCK_BYTES);
let memory = Buffer.from(c.HEAPU8.buffer);

/** Lends `work` the address of this many bytes, which begin with the key. */
function withKey<T>(key: Uint8Array, bytes: number, work: (keyAt: number, freeAt: number) => T): T {
  const size = KEY_BYTES + bytes;
  const at = size <= BLOCK_BYTES ? block : c._malloc(size);
  if (at === NULL) throw new RangeError('libsodium is out of memory.');
  // Growing the memory replaces it, and leaves the old one empty.
  if (memory.length === 0) memory = Buffer.from(c.HEAPU8.buffer);
  try {
    memory.set(key, at);
    return work(at, at + KEY_BYTES);
  } finally {
    if (at !== block) c._free(at);
  }
}

/** XChaCha20-Poly1305: a random nonce, the ciphertext, and the tag. */
export function encrypt(key: Uint8Array, plain: string, encoding: BufferEncoding, associated: string): Buffer {
  const [length, dataLength] = [Buffer.byteLength(plain, encoding), Buffer.byteLength(associated)];
  const sealedLength = NONCE_BYTES + length + TAG_BYTES;
  return withKey(key, dataLength + sealedLength, (keyAt, dataAt) => {
    const nonceAt = dataAt + dataLength;
    const at = nonceAt + NONCE_BYTES;
    memory.write(associated, dataAt, dataLength);
    writeRandom(memory, nonceAt, NONCE_BYTES);
    memory.write(plain, at, length, encoding);
    c._crypto_aead_xchacha20poly1305_ietf_encrypt(at, NULL, at, length, 0, dataAt, dataLength, 0, NULL, nonceAt, keyAt);
    const sealed = Buffer.allocUnsafe(sealedLength);
    memory.copy(sealed, 0, nonceAt, nonceAt + sealedLength);
    return sealed;
  });
}

/** Undefined unless `encrypt` made exactly this, with the same key and associated data. */
export function decrypt(
  key: Uint8Array,
  sealed: Uint8Array,
  encoding: BufferEncoding,
  associated: string,
): string | undefined {
  const [length, dataLength] = [sealed.length - NONCE_BYTES, Buffer.byteLength(associated)];
  if (length < TAG_BYTES) return undefined;
  return withKey(key, dataLength + sealed.length, (keyAt, dataAt) => {
    const nonceAt = dataAt + dataLength;
    const at = nonceAt + NONCE_BYTES;
    memory.write(associated, dataAt, dataLength);
    memory.set(sealed, nonceAt);
    const status = c._crypto_aead_xchacha20poly1305_ietf_decrypt(
      at,
      NULL,
      NULL,
      at,
      length,
      0,
      dataAt,
      dataLength,
      0,
      nonceAt,
      keyAt,
    );
    return status === 0 ? memory.toString(encoding, at, at + length - TAG_BYTES) : undefined;
  });
}

/** Keyed BLAKE2b, as base64url. */
export function keyedHash(key: Uint8Array, text: string): string {
  const length = Buffer.byteLength(text);
  return withKey(key, HASH_BYTES + length, (keyAt, hashAt) => {
    const at = hashAt + HASH_BYTES;
    memory.write(text, at, length);
    c._crypto_generichash(hashAt, HASH_BYTES, at, length, 0, keyAt, KEY_BYTES);
    return memory.toString('base64url', hashAt, at);
  });
}

export function deriveKey(key: Uint8Array, purpose: number): Uint8Array {
  return wrappers.crypto_kdf_derive_from_key(KEY_BYTES, purpose, 'amp-prof', key);
}
