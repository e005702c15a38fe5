import { rmSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { release } from '../../shared/buffers.ts';
import { filesOf, hashAt, isSound, runsOf } from '../../shared/merge/units.ts';
import { groupBy } from '../../shared/model/group.ts';
import { BLOCK_BYTES, MAX_CHUNKS_A_DOWNLOAD, type SavedFile, type SiteData } from '../../shared/protocol/saves.ts';
import { withFile } from '../disk/files.ts';
import { writeAt } from '../disk/write-at.ts';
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

const STREAMS = 3;

/** One site's files, put together in a folder under names of our own, from blocks that match their hashes. */
export class Assembly {
  readonly paths = new Map<SavedFile, string>();
  /** The runs of each chunk that it needs, by the chunk's ID. */
  readonly runs: Map<string, Run[]>;
  failure?: unknown;

  constructor(
    private readonly data: SiteData,
    readonly folder: string,
  ) {
    if (!isSound(data)) throw new Error('its manifest names a path outside its folder, or is incomplete');
    const runs = filesOf(data).flatMap((file, index) => {
      const path = join(folder, String(index));
      this.paths.set(file, path);
      withFile(path, 'w', () => {});
      return runsOf(file, data).map((run) => ({ ...run, file, path }));
    });
    this.runs = groupBy(runs, ({ chunk }) => chunk?.id);
  }

  /** Returns how many bytes it has written. */
  async take(id: string, packed: Buffer): Promise<number> {
    if (packed.length === 0) throw new Error('a chunk is damaged or missing on the server');
    const [unpacked, hashBlock] = [await unpack(packed), blockHasher(this.data.hashKey)];
    let written = 0;
    for (const { file, path, position, offset, length } of this.runs.get(id) ?? []) {
      const bytes = unpacked.subarray(offset, offset + length);
      for (let at = 0; at < length; at += BLOCK_BYTES) {
        if (hashBlock(bytes.subarray(at, at + BLOCK_BYTES)) !== hashAt(file, position + at))
          throw new Error('a chunk is damaged');
      }
      await writeAt(path, bytes, position);
      written += length;
    }
    release(unpacked);
    return written;
  }
}

/** Fetches the chunks of all sites in a few streams. What goes wrong with one site is left in its `failure`. */
export async function download(api: SaveApi, sites: Assembly[], onBytes: (bytes: number) => void): Promise<void> {
  const wanted = sites.flatMap((site) => [...site.runs.keys()].map((id) => ({ site, id })));
  const size = Math.min(MAX_CHUNKS_A_DOWNLOAD, Math.ceil(wanted.length / STREAMS));
  const batches: (typeof wanted)[] = [];
  while (wanted.length > 0) batches.push(wanted.splice(0, size));
  const fetchBatch = (batch: typeof wanted) =>
    api.getChunks(batch, async ({ site, id }, packed) => {
      try {
        if (!site.failure) onBytes(await site.take(id, packed));
      } catch (error) {
        site.failure ??= error;
        // At once, since the other sites may need the room.
        rmSync(site.folder, { recursive: true, force: true });
      }
    });
  await pMap(batches, fetchBatch, { concurrency: STREAMS });
}
