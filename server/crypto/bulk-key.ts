import { type Cipheriv, createCipheriv, createDecipheriv, type Decipheriv, randomBytes } from 'node:crypto';
import { yieldAfterBytes } from '../util/yield-after-bytes.ts';

const [NONCE_BYTES, TAG_BYTES] = [12, 16];
/** How much longer a sealed chunk is than the plain one. */
export const SEAL_BYTES = NONCE_BYTES + TAG_BYTES;
const SLICE_BYTES = 2 ** 16;

/** Runs the cipher a slice at a time, so that other requests are served in between. */
async function transform(bytes: Buffer, cipher: Cipheriv | Decipheriv): Promise<Buffer[]> {
  const output: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    await yieldAfterBytes(SLICE_BYTES);
    output.push(cipher.update(bytes.subarray(at, at + SLICE_BYTES)));
  }
  return [...output, cipher.final()];
}

/** Encrypts chunks with Node's native AES-256-GCM. On megabytes, libsodium's WebAssembly would stall live sync. */
export class BulkKey {
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  /** Returns the ciphertext, the nonce and the tag, in that order. */
  async seal(plain: Buffer, aad: string): Promise<Buffer> {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#bytes, nonce).setAAD(Buffer.from(aad));
    return Buffer.concat([...(await transform(plain, cipher)), nonce, cipher.getAuthTag()]);
  }

  /** Returns undefined unless this key sealed exactly these bytes with the same associated data. */
  async open(sealed: Buffer, aad: string): Promise<Buffer | undefined> {
    try {
      const ciphertext = sealed.subarray(0, -SEAL_BYTES);
      const nonce = sealed.subarray(ciphertext.length, -TAG_BYTES);
      const cipher = createDecipheriv('aes-256-gcm', this.#bytes, nonce, { authTagLength: TAG_BYTES });
      cipher.setAAD(Buffer.from(aad)).setAuthTag(sealed.subarray(-TAG_BYTES));
      return Buffer.concat(await transform(ciphertext, cipher));
    } catch {
      return undefined;
    }
  }
}
