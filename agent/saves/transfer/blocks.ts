import { createCipheriv, randomBytes } from 'node:crypto';
import { BLOCK_BYTES } from '../../../shared/protocol/saves.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';

export const newHashKey = () => randomBytes(16).toString('base64url');

/**
 * Hashes with GMAC, which is several times as fast as SHA-256. The fixed nonce is safe here: no page sees the key or a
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

/** Block hashes of large files, by path. While a site writes, Chrome only appends to the log and leaves the database alone. */
const hashCache = new Map<string, { validFor: string; hashes: string[] }>();

function cachedHashes({ original }: FileImage, hashKey: string): string[] {
  if (!original) return [];
  const [validFor, cached] = [`${hashKey} ${original.stamp}`, hashCache.get(original.path)];
  const hashes = cached?.validFor === validFor ? cached.hashes : [];
  hashCache.set(original.path, { validFor, hashes });
  return hashes;
}

/** The hashes of all of a file's blocks, concatenated. */
export function hashBlocks(image: FileImage, hashKey: string): string {
  const [hash, cached] = [blockHasher(hashKey), cachedHashes(image, hashKey)];
  const changedByWal = new Set(image.walPositions.map((position) => Math.floor(position / BLOCK_BYTES)));
  const block = Buffer.allocUnsafe(Math.min(BLOCK_BYTES, image.size));
  return image.open((read) =>
    Array.from({ length: Math.ceil(image.size / BLOCK_BYTES) }, (_, index) => {
      const length = Math.min(BLOCK_BYTES, image.size - index * BLOCK_BYTES);
      const compute = () => hash(read(block.subarray(0, length), index * BLOCK_BYTES));
      if (changedByWal.has(index) || length < BLOCK_BYTES) return compute();
      cached[index] ??= compute();
      return cached[index];
    }).join(''),
  );
}
