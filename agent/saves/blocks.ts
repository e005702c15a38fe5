import { createCipheriv, randomBytes } from 'node:crypto';
import { BLOCK_BYTES } from '../../shared/protocol/saves.ts';
import type { FileImage } from '../disk/file-image.ts';

export const newHashKey = () => randomBytes(16).toString('base64url');

export type HashBlock = (block: Buffer) => string;

/**
 * GMAC, which the CPU does several times as fast as SHA-256. Its fixed nonce is safe here: no page sees the key or a
 * hash, so none can make two blocks collide.
 */
export function blockHasher(hashKey: string): HashBlock {
  const [key, nonce] = [Buffer.from(hashKey, 'base64url'), Buffer.alloc(12)];
  return (block) => {
    const mac = createCipheriv('aes-128-gcm', key, nonce).setAAD(block);
    mac.final();
    return mac.getAuthTag().toString('base64url');
  };
}

const block = Buffer.allocUnsafeSlow(BLOCK_BYTES);

export function hashBlocks(image: FileImage, hash: HashBlock): string {
  return image.open((read) =>
    Array.from({ length: Math.ceil(image.size / BLOCK_BYTES) }, (_, index) =>
      hash(read(block.subarray(0, image.size - index * BLOCK_BYTES), index * BLOCK_BYTES)),
    ).join(''),
  );
}
