import { randomBytes } from 'node:crypto';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { BulkKey } from './bulk-key.ts';
import { decrypt, deriveKey, encrypt, KEY_BYTES, keyedHash } from './sodium.ts';

export class DamagedDataError extends ServiceError {
  constructor(what = 'A stored record of this profile', remedy = 'restore a backup') {
    super('internal', `${what} is damaged and was not used; ${remedy}.`);
  }
}

/**
 * Encrypts ("seals") records with XChaCha20-Poly1305. The associated data, `aad`, names the row that a record belongs
 * in, so a record that is copied to another row fails to decrypt.
 */
export class SecretKey {
  readonly #bytes: Buffer;
  readonly #sealing: Uint8Array;
  readonly #hashing: Uint8Array;
  readonly bulk: BulkKey;

  constructor(bytes: Buffer = randomBytes(KEY_BYTES)) {
    this.#bytes = bytes;
    this.#sealing = deriveKey(bytes, 1);
    this.#hashing = deriveKey(bytes, 2);
    this.bulk = new BulkKey(deriveKey(bytes, 3));
  }

  sealJson(value: unknown, aad: string): Buffer {
    return this.sealText(JSON.stringify(value), aad);
  }

  /** The content is authenticated, so it needs no schema check. */
  openJson<T>(sealed: Uint8Array, aad: string): T {
    return JSON.parse(this.openText(sealed, aad));
  }

  /** This and `openText` leave JSON to the caller, who can yield to the event loop between the two steps. */
  sealText(json: string, aad: string): Buffer {
    return encrypt(this.#sealing, json, 'utf8', aad);
  }

  openText(sealed: Uint8Array, aad: string): string {
    return this.open(sealed, 'utf8', aad);
  }

  /** A keyed hash to index a record by, which hides the name. JSON keeps unpaired surrogates distinct. */
  lookupHash(name: string): string {
    return keyedHash(this.#hashing, JSON.stringify(name));
  }

  wrap(key: SecretKey, id: string): Buffer {
    return encrypt(this.#sealing, key.#bytes.toString('hex'), 'hex', `key ${id}`);
  }

  unwrap(wrapped: Uint8Array, id: string): SecretKey {
    return new SecretKey(Buffer.from(this.open(wrapped, 'hex', `key ${id}`), 'hex'));
  }

  /** Throws `DamagedDataError` unless this key sealed exactly these bytes with the same associated data. */
  private open(sealed: Uint8Array, encoding: BufferEncoding, aad: string): string {
    const plain = decrypt(this.#sealing, sealed, encoding, aad);
    if (plain === undefined) throw new DamagedDataError();
    return plain;
  }
}
