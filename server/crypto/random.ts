import { randomBytes } from 'node:crypto';

// A call to `randomBytes` costs more than encrypting a small record, so nonces and IDs come from a pool.
const POOL_BYTES = 8192;
let pool = Buffer.alloc(0);
let used = 0;

/** Returns random bytes that no other caller gets. They share memory with others, so do not use them as a key. */
export function randomFromPool(count: number): Buffer {
  if (used + count > pool.length) [pool, used] = [randomBytes(POOL_BYTES), 0];
  used += count;
  return pool.subarray(used - count, used);
}

export const randomHex = (bytes: number) => randomFromPool(bytes).toString('hex');
