import { join } from 'node:path';
import pMap from 'p-map';
import { release, withChunkRoom } from '../../shared/buffers.ts';
import { blockLength, filesOf, isSound } from '../../shared/merge/units.ts';
import { BLOCK_BYTES, type SavedFile, type SiteData } from '../../shared/protocol/saves.ts';
import { withFile, writeAll } from '../disk/files.ts';
import { blockHasher } from './blocks.ts';
import { unpack } from './chunk.ts';
import type { SaveApi } from './save-api.ts';

/** A stretch of an unpacked chunk, and where it belongs. */
interface Run {
  path: string;
  position: number;
  offset: number;
  length: number;
  hashes: string[];
}

const CHUNKS_AT_ONCE = 3;

/** Puts a site's files together in `folder`, under names of our own, from blocks that match their hashes. */
export async function download(api: SaveApi, data: SiteData, folder: string, onBytes: (bytes: number) => void) {
  if (!isSound(data)) throw new Error('its manifest names a path outside its folder, or is incomplete');
  const paths = new Map<SavedFile, string>();
  const runs = data.chunks.map((): Run[] => []);
  for (const file of filesOf(data)) {
    const path = join(folder, String(paths.size));
    paths.set(file, path);
    withFile(path, 'w', () => {});
    file.blocks.forEach(([hash, chunk, offset], index) => {
      const [position, length] = [index * BLOCK_BYTES, blockLength(file, index)];
      const last = runs[chunk]?.at(-1);
      if (last?.path === path && last.position + last.length === position && last.offset + last.length === offset) {
        last.length += length;
        last.hashes.push(hash);
      } else runs[chunk]?.push({ path, position, offset, length, hashes: [hash] });
    });
  }

  const hashBlock = blockHasher(data.hashKey);
  const fetchChunk = ({ id }: SiteData['chunks'][number], index: number) =>
    withChunkRoom(async (room) => {
      const unpacked = unpack(await api.getChunk(id, Buffer.from(room)));
      for (const { path, position, offset, length, hashes } of runs[index] ?? []) {
        const bytes = unpacked.subarray(offset, offset + length);
        const isRight = (hash: string, n: number) =>
          hashBlock(bytes.subarray(n * BLOCK_BYTES, (n + 1) * BLOCK_BYTES)) === hash;
        if (!hashes.every(isRight)) throw new Error('a chunk is damaged');
        withFile(path, 'r+', (descriptor) => writeAll(descriptor, bytes, position));
        onBytes(length);
      }
      release(unpacked);
    });
  await pMap(data.chunks, fetchChunk, { concurrency: CHUNKS_AT_ONCE });
  return paths;
}
