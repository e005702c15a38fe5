import { createCipheriv, randomBytes } from 'node:crypto';
import { BLOCK_BYTES } from '../../../shared/protocol/saves.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';

export const newHashKey = () => randomBytes(16).toString('base64url');

/**
 * GMAC, which the CPU does several times as fast as SHA-256. Its fixed nonce is safe here: no page sees the key or a
 * hash, so none can make two blocks collide.
 */
export function blockHasher(hashKey: string): (block: Buffer) => string {
  const [key, nonce] = [Buffer.from(hashKey, 'base64url'), Buffer.alloc(12)];
  return (block) => {
    const mac = createCipheriv('aes-128-gcm', key, nonce).setAAD(block);
    mac.final();
    return mac.getAuthTag().toString('base64url');
  };
}

const block = Buffer.allocUnsafeSlow(BLOCK_BYTES);

/** By path. While a site keeps writing, Chrome only adds to its database's log, and the large file stays as it is. */
const lastSeen = new Map<string, { state: string; hashes: string[] }>();

function knownHashes({ original }: FileImage, hashKey: string): string[] {
  if (!original) return [];
  const [state, last] = [`${hashKey} ${original.stamp}`, lastSeen.get(original.path)];
  const hashes = last?.state === state ? last.hashes : [];
  lastSeen.set(original.path, { state, hashes });
  return hashes;
}

export function hashBlocks(image: FileImage, hashKey: string): string {
  const [hash, known] = [blockHasher(hashKey), knownHashes(image, hashKey)];
  const overlaid = new Set(image.overlaid.map((position) => Math.floor(position / BLOCK_BYTES)));
  return image.open((read) =>
    Array.from({ length: Math.ceil(image.size / BLOCK_BYTES) }, (_, index) => {
      const length = Math.min(BLOCK_BYTES, image.size - index * BLOCK_BYTES);
      const fresh = () => hash(read(block.subarray(0, length), index * BLOCK_BYTES));
      if (overlaid.has(index) || length < BLOCK_BYTES) return fresh();
      known[index] ??= fresh();
      return known[index];
    }).join(''),
  );
}
