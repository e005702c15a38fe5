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

/**
 * The print of an IndexedDB store. Chrome rewrites the files when a site merely opens them, so only this tells a real
 * change. Records that sync live are left out, and a store with no other has no print: the agent may have made it, and
 * its save must not beat that of the orb in which the site really ran.
 */
export function printOf(schema: RecordSum, records: RecordSum, hasLiveRecords: boolean): string {
  return hasLiveRecords && !records.text ? '' : schema.addSum(records.text).text;
}
