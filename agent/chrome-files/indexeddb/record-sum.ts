import { createHash } from 'node:crypto';

const BYTES = 16;

export const digestOf = (name: string, bytes: Uint8Array | string) =>
  createHash('sha256').update(`${name}\n`).update(bytes).digest();

/** A hash of a set of records, which ignores their order and can be put together from the hashes of its parts. */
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

export interface PrintRules {
  /** Records that sync live are left out. */
  hasLiveRecords: boolean;
  /** Whether a store with no other record has a print. */
  mayBeEmpty: boolean;
}

/** The print of an IndexedDB store. Chrome rewrites the files when a site merely opens them, so only this tells a real change. */
export function printOf(schema: RecordSum, records: RecordSum, { mayBeEmpty }: PrintRules): string {
  return records.text || mayBeEmpty ? schema.addSum(records.text).text : '';
}
