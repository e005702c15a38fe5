import { createHash } from 'node:crypto';
import { closeSync, openSync, readSync } from 'node:fs';
import { BLOCK_BYTES } from '../../shared/protocol/saves.ts';

export function withFile<T>(path: string, flags: string, use: (descriptor: number) => T): T {
  const descriptor = openSync(path, flags, 0o600);
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

const block = Buffer.allocUnsafe(BLOCK_BYTES);

export function hashBlocks(path: string): { size: number; hashes: string[] } {
  return withFile(path, 'r', (descriptor) => {
    const file = { size: 0, hashes: [] as string[] };
    for (let length = readSync(descriptor, block); length > 0; length = readSync(descriptor, block)) {
      file.size += length;
      file.hashes.push(createHash('sha256').update(block.subarray(0, length)).digest().toString('base64url', 0, 18));
    }
    return file;
  });
}
