import { createHash } from 'node:crypto';

const BYTES = 16;

export const digestOf = (name: string, bytes: Uint8Array | string) =>
  createHash('sha256').update(`${name}\n`).update(bytes).digest();

/** The XOR of the records' digests. It ignores their order, and can be combined from the sums of parts of the set. */
export class RecordSum {
  private readonly sum = Buffer.alloc(BYTES);

  add(digest: Buffer): this {
    for (let at = 0; at < BYTES; at += 4) this.sum.writeInt32LE(this.sum.readInt32LE(at) ^ digest.readInt32LE(at), at);
    return this;
  }

  addSum(text: string): this {
    return text ? this.add(Buffer.from(text, 'base64url')) : this;
  }

  /** Empty for no records. */
  get text(): string {
    return this.sum.some(Boolean) ? this.sum.toString('base64url') : '';
  }
}

export interface FingerprintOptions {
  /** Records that sync live are left out. */
  hasLiveRecords: boolean;
  /** Whether a store with no remaining record has a fingerprint. Without one, it is not saved. */
  mayBeEmpty: boolean;
}

/** Chrome rewrites a store's files when a site merely opens it, so only this fingerprint shows a real change. */
export function storeFingerprint(schema: RecordSum, records: RecordSum, { mayBeEmpty }: FingerprintOptions): string {
  return records.text || mayBeEmpty ? schema.addSum(records.text).text : '';
}
