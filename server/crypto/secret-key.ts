import { randomBytes } from 'node:crypto';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { BulkKey } from './bulk-key.ts';
import { decrypt, deriveKey, encrypt, KEY_BYTES, keyedHash } from './sodium.ts';

export class DamagedDataError extends ServiceError {
  constructor(what = 'A stored record of this profile', remedy = 'restore a backup') {
    super('internal', `${what} is damaged and was not used; ${remedy}.`);
  }
}

/** Seals with XChaCha20-Poly1305. `aad` says where a record belongs: moved anywhere else, it does not open. */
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

  /** What opens is what we sealed, so it needs no schema. */
  openJson<T>(sealed: Uint8Array, aad: string): T {
    return JSON.parse(this.openText(sealed, aad));
  }

  /** These two leave the JSON to the caller, who can give other work a turn in between. */
  sealText(json: string, aad: string): Buffer {
    return encrypt(this.#sealing, json, 'utf8', aad);
  }

  openText(sealed: Uint8Array, aad: string): string {
    return this.open(sealed, 'utf8', aad);
  }

  /** A name to look a record up by, which says nothing without the key. JSON keeps unpaired surrogates apart. */
  lookupHash(name: string): string {
    return keyedHash(this.#hashing, JSON.stringify(name));
  }

  wrap(key: SecretKey, id: string): Buffer {
    return encrypt(this.#sealing, key.#bytes.toString('hex'), 'hex', `key ${id}`);
  }

  unwrap(wrapped: Uint8Array, id: string): SecretKey {
    return new SecretKey(Buffer.from(this.open(wrapped, 'hex', `key ${id}`), 'hex'));
  }

  /** Throws Damaged unless it is exactly what this key sealed for this place. */
  private open(sealed: Uint8Array, encoding: BufferEncoding, aad: string): string {
    const plain = decrypt(this.#sealing, sealed, encoding, aad);
    if (plain === undefined) throw new DamagedDataError();
    return plain;
  }
}
