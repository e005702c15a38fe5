import { randomFillSync } from 'node:crypto';

// Asking the system for a few bytes costs more than sealing a small record, so they are fetched in bulk.
const pool = Buffer.alloc(8192);
let used = pool.length;

/** Gives the offset in `pool` of bytes that nobody else gets. */
function take(count: number): number {
  if (used + count > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += count;
  return used - count;
}

export function randomHex(bytes: number): string {
  const at = take(bytes);
  return pool.toString('hex', at, at + bytes);
}

export function writeRandom(target: Uint8Array, offset: number, count: number): void {
  const at = take(count);
  for (let index = 0; index < count; index++) target[offset + index] = pool[at + index] as number;
}
