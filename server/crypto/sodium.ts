import sodium from 'libsodium-wrappers';
import { randomFromPool } from './random.ts';

await sodium.ready;

export const KEY_BYTES = 32;
const NONCE_BYTES = 24;
const TAG_BYTES = 16;
const HASH_BYTES = 16;

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array) => Buffer.from(buffer, byteOffset, length);

/** Encrypts with XChaCha20-Poly1305. Returns a random nonce, the ciphertext and the tag, in that order. */
export function encrypt(key: Uint8Array, plain: string, encoding: BufferEncoding, associatedData: string): Buffer {
  const nonce = randomFromPool(NONCE_BYTES);
  const [message, data] = [Buffer.from(plain, encoding), Buffer.from(associatedData)];
  return Buffer.concat([nonce, sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(message, data, null, nonce, key)]);
}

/** Returns undefined unless `encrypt` made exactly these bytes, with the same key and associated data. */
export function decrypt(
  key: Uint8Array,
  sealed: Uint8Array,
  encoding: BufferEncoding,
  associatedData: string,
): string | undefined {
  if (sealed.length < NONCE_BYTES + TAG_BYTES) return undefined;
  const [nonce, ciphertext] = [sealed.subarray(0, NONCE_BYTES), sealed.subarray(NONCE_BYTES)];
  const data = Buffer.from(associatedData);
  try {
    const plain = sodium.crypto_aead_xchacha20poly1305_ietf_decrypt(null, ciphertext, data, nonce, key);
    return asBuffer(plain).toString(encoding);
  } catch (error) {
    // The library's errors have no codes. Any other error, such as running out of memory, does not mean damaged data.
    if (error instanceof Error && error.message.includes('cannot be decrypted')) return undefined;
    throw error;
  }
}

/** Keyed BLAKE2b, as base64url. */
export function keyedHash(key: Uint8Array, text: string): string {
  return asBuffer(sodium.crypto_generichash(HASH_BYTES, Buffer.from(text), key)).toString('base64url');
}

export function deriveKey(key: Uint8Array, purpose: number): Uint8Array {
  return sodium.crypto_kdf_derive_from_key(KEY_BYTES, purpose, 'amp-prof', key);
}
