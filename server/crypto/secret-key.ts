import { randomBytes, randomFillSync } from 'node:crypto';
import sodium from 'libsodium-wrappers';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { BulkKey } from './bulk-key.ts';

await sodium.ready;

export const KEY_BYTES = 32;
const NONCE_BYTES = 24;
const LOOKUP_BYTES = 16;

export class Damaged extends ServiceError {
  constructor(what = 'A stored record of this profile', remedy = 'restore a backup') {
    super('internal', `${what} is damaged and was not used; ${remedy}.`);
  }
}

// Asking the system for each nonce costs more than sealing a small record.
const nonces = Buffer.alloc(NONCE_BYTES * 256);
let usedNonces = nonces.length;

function nextNonce(): Buffer {
  if (usedNonces === nonces.length) {
    randomFillSync(nonces);
    usedNonces = 0;
  }
  usedNonces += NONCE_BYTES;
  return nonces.subarray(usedNonces - NONCE_BYTES, usedNonces);
}

const asBuffer = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Seals with XChaCha20-Poly1305. `place` says where a record belongs: moved anywhere else, it does not open. */
export class SecretKey {
  readonly #bytes: Uint8Array;
  readonly #sealing: Uint8Array;
  readonly #hashing: Uint8Array;
  readonly bulk: BulkKey;

  constructor(bytes: Uint8Array = randomBytes(KEY_BYTES)) {
    this.#bytes = bytes;
    this.#sealing = sodium.crypto_kdf_derive_from_key(KEY_BYTES, 1, 'amp-prof', bytes);
    this.#hashing = sodium.crypto_kdf_derive_from_key(KEY_BYTES, 2, 'amp-prof', bytes);
    this.bulk = new BulkKey(sodium.crypto_kdf_derive_from_key(KEY_BYTES, 3, 'amp-prof', bytes));
  }

  seal(plain: Uint8Array, place: string): Buffer {
    const nonce = nextNonce();
    const box = sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(
      plain,
      Buffer.from(place),
      null,
      nonce,
      this.#sealing,
    );
    return Buffer.concat([nonce, box]);
  }

  /** Throws Damaged unless it is exactly what this key sealed for this place. */
  open(sealed: Uint8Array, place: string): Buffer {
    try {
      const [nonce, box] = [sealed.subarray(0, NONCE_BYTES), sealed.subarray(NONCE_BYTES)];
      return asBuffer(
        sodium.crypto_aead_xchacha20poly1305_ietf_decrypt(null, box, Buffer.from(place), nonce, this.#sealing),
      );
    } catch {
      throw new Damaged();
    }
  }

  sealJson(value: unknown, place: string): Buffer {
    return this.seal(Buffer.from(JSON.stringify(value)), place);
  }

  /** What opens is what we sealed, so it needs no schema. */
  openJson<T>(sealed: Uint8Array, place: string): T {
    return JSON.parse(this.open(sealed, place).toString());
  }

  /** A name to look a record up by, which says nothing without the key. JSON keeps unpaired surrogates apart. */
  lookup(name: string): string {
    const hash = sodium.crypto_generichash(LOOKUP_BYTES, Buffer.from(JSON.stringify(name)), this.#hashing);
    return asBuffer(hash).toString('base64url');
  }

  wrap(key: SecretKey, id: string): Buffer {
    return this.seal(key.#bytes, `key ${id}`);
  }

  unwrap(wrapped: Uint8Array, id: string): SecretKey {
    return new SecretKey(this.open(wrapped, `key ${id}`));
  }
}
