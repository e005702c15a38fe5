import { join } from 'node:path';
import pMap from 'p-map';
import { release, withChunkRoom } from '../../shared/buffers.ts';
import { filesOf, hashAt, isSound } from '../../shared/merge/units.ts';
import { BLOCK_BYTES, type SavedFile, type SiteData } from '../../shared/protocol/saves.ts';
import { withFile, writeAll } from '../disk/files.ts';
import { blockHasher } from './blocks.ts';
import { unpack } from './chunk.ts';
import type { SaveApi } from './save-api.ts';

/** A stretch of an unpacked chunk, and where it belongs. */
interface Run {
  file: SavedFile;
  path: string;
  position: number;
  offset: number;
  length: number;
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
    let position = 0;
    for (const [chunk, offset, length] of file.runs) {
      runs[chunk]?.push({ file, path, position, offset, length });
      position += length;
    }
  }

  const hashBlock = blockHasher(data.hashKey);
  const fetchChunk = ({ id }: SiteData['chunks'][number], index: number) =>
    withChunkRoom(async (room) => {
      const unpacked = unpack(await api.getChunk(id, Buffer.from(room)));
      for (const { file, path, position, offset, length } of runs[index] ?? []) {
        const bytes = unpacked.subarray(offset, offset + length);
        for (let at = 0; at < length; at += BLOCK_BYTES) {
          if (hashBlock(bytes.subarray(at, at + BLOCK_BYTES)) !== hashAt(file, position + at))
            throw new Error('a chunk is damaged');
        }
        withFile(path, 'r+', (descriptor) => writeAll(descriptor, bytes, position));
        onBytes(length);
      }
      release(unpacked);
    });
  await pMap(data.chunks, fetchChunk, { concurrency: CHUNKS_AT_ONCE });
  return paths;
}
