import { type Cipher, createCipheriv, createDecipheriv, type Decipher, randomBytes } from 'node:crypto';
import { release } from '../../shared/buffers.ts';
import { giveWay } from '../give-way.ts';

const [NONCE_BYTES, TAG_BYTES] = [12, 16];
export const SEAL_BYTES = NONCE_BYTES + TAG_BYTES;
/** Node cannot encrypt in place, and a result of this size comes from memory that is in use already. */
const SLICE_BYTES = 2 ** 16;

async function transform(bytes: Buffer, cipher: Cipher | Decipher): Promise<void> {
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    await giveWay(SLICE_BYTES);
    const slice = cipher.update(bytes.subarray(at, at + SLICE_BYTES));
    slice.copy(bytes, at);
    release(slice);
  }
  cipher.final();
}

/** For megabytes, on which libsodium's WebAssembly would stall every sign-in: AES-256-GCM, which the CPU does. */
export class BulkKey {
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  /** Seals the first `length` bytes of `room` where they lie, and puts the nonce and the tag behind them. */
  async seal(room: Buffer, length: number, place: string): Promise<Buffer> {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#bytes, nonce).setAAD(Buffer.from(place));
    await transform(room.subarray(0, length), cipher);
    room.set([...nonce, ...cipher.getAuthTag()], length);
    return room.subarray(0, length + SEAL_BYTES);
  }

  /** Opens it where it lies. Undefined unless it is exactly what this key sealed for this place. */
  async open(sealed: Buffer, place: string): Promise<Buffer | undefined> {
    try {
      const bytes = sealed.subarray(0, -SEAL_BYTES);
      const nonce = sealed.subarray(bytes.length, -TAG_BYTES);
      const cipher = createDecipheriv('aes-256-gcm', this.#bytes, nonce, { authTagLength: TAG_BYTES });
      await transform(bytes, cipher.setAAD(Buffer.from(place)).setAuthTag(sealed.subarray(-TAG_BYTES)));
      return bytes;
    } catch {
      return undefined;
    }
  }
}
