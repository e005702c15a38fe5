import { writeSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { blockLength, filesOf, isSound } from '../../shared/merge/units.ts';
import { BLOCK_BYTES, type SavedFile, type SiteData } from '../../shared/protocol/saves.ts';
import { withFile } from './blocks.ts';
import { unpack, withChunkBuffer } from './chunk.ts';
import type { SaveApi } from './save-api.ts';

/** A stretch of an unpacked chunk, and where it belongs. */
interface Run {
  path: string;
  position: number;
  offset: number;
  length: number;
}

const CHUNKS_AT_ONCE = 3;

/** Puts a site's files together in `folder`, under names of our own, from chunks that match their hashes. */
export async function download(api: SaveApi, data: SiteData, folder: string, onBytes: (bytes: number) => void) {
  if (!isSound(data)) throw new Error('its manifest names a path outside its folder, or is incomplete');
  const paths = new Map<SavedFile, string>();
  const runs = data.chunks.map((): Run[] => []);
  for (const file of filesOf(data)) {
    const path = join(folder, String(paths.size));
    paths.set(file, path);
    withFile(path, 'w', () => {});
    file.blocks.forEach(([, chunk, offset], index) => {
      const run = { path, position: index * BLOCK_BYTES, offset, length: blockLength(file, index) };
      const last = runs[chunk]?.at(-1);
      const follows =
        last?.path === path && last.position + last.length === run.position && last.offset + last.length === offset;
      if (follows) last.length += run.length;
      else runs[chunk]?.push(run);
    });
  }

  const fetchChunk = (chunk: SiteData['chunks'][number], index: number) =>
    withChunkBuffer(async (buffer) => {
      const bytes = await unpack(await api.getChunk(chunk.id, buffer), chunk);
      for (const { path, position, offset, length } of runs[index] ?? []) {
        withFile(path, 'r+', (descriptor) => {
          for (let done = 0; done < length; )
            done += writeSync(descriptor, bytes, offset + done, length - done, position + done);
        });
        onBytes(length);
      }
    });
  await pMap(data.chunks, fetchChunk, { concurrency: CHUNKS_AT_ONCE });
  return paths;
}
