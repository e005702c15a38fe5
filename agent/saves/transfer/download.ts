import { constants, rmSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { filesOf, hashAt, isValidManifest, runsOf } from '../../../shared/merge/units.ts';
import { groupBy } from '../../../shared/model/group.ts';
import { BLOCK_BYTES, MAX_CHUNKS_PER_DOWNLOAD, type SavedFile, type SiteData } from '../../../shared/protocol/saves.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { withFile, writeAll } from '../../util/files.ts';
import { blockHasher } from './blocks.ts';
import { unpackChunk } from './chunk.ts';
import type { SaveApi } from './save-api.ts';

const STREAMS = 4;

/** Consecutive blocks, which lie at `offset` in an unpacked chunk and belong at `position` in a file. */
interface Run {
  file: SavedFile;
  path: string;
  position: number;
  offset: number;
  length: number;
}

/** One site's files, built in a scratch folder from blocks that match their hashes. */
export class StagedSite {
  readonly paths = new Map<SavedFile, string>();
  /** The runs that have not been written yet, by their chunk's ID. */
  readonly missing: Map<string, Run[]>;
  /** The first error. After it, nothing more is written. */
  failure?: unknown;
  private readonly hashBlock: (block: Buffer) => string;

  constructor(
    data: SiteData,
    private readonly folder: string,
    private readonly onBytes: (bytes: number) => void,
  ) {
    if (!isValidManifest(data)) throw new Error('its manifest names a path outside its folder, or is incomplete');
    const runs = filesOf(data).flatMap((file, index) => {
      const path = join(folder, String(index));
      this.paths.set(file, path);
      if (file.size === 0) withFile(path, 'w', () => {});
      return runsOf(file, data).map((run) => ({ ...run, file, path }));
    });
    this.missing = groupBy(runs, ({ chunk }) => chunk?.id);
    this.hashBlock = blockHasher(data.hashKey);
  }

  /** Copies the runs that the orb's own files already have at the same position, so that only changes are downloaded. */
  copyFromLocal(localFiles: ReadonlyMap<SavedFile, FileImage>): void {
    try {
      for (const [id, runs] of this.missing) {
        const left = runs.filter((run) => !this.writeIfValid(run, readRun(localFiles.get(run.file), run)));
        if (left.length > 0) this.missing.set(id, left);
        else this.missing.delete(id);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  async addChunk(id: string, packed: Buffer): Promise<void> {
    if (this.failure) return;
    try {
      if (packed.length === 0) throw new Error('a chunk is damaged or missing on the server');
      const blocks = await unpackChunk(packed);
      for (const run of this.missing.get(id) ?? []) {
        if (!this.writeIfValid(run, blocks.subarray(run.offset, run.offset + run.length)))
          throw new Error('a chunk is damaged');
      }
      this.missing.delete(id);
    } catch (error) {
      this.fail(error);
    }
  }

  fail(error: unknown): void {
    this.failure ??= error;
    // The other sites may need the disk space.
    rmSync(this.folder, { recursive: true, force: true });
  }

  private writeIfValid({ file, path, position, length }: Run, bytes: Buffer | undefined): boolean {
    if (!bytes) return false;
    for (let at = 0; at < length; at += BLOCK_BYTES) {
      if (this.hashBlock(bytes.subarray(at, at + BLOCK_BYTES)) !== hashAt(file, position + at)) return false;
    }
    withFile(path, constants.O_WRONLY | constants.O_CREAT, (descriptor) => writeAll(descriptor, bytes, position));
    this.onBytes(length);
    return true;
  }
}

/** A local file that cannot be read is downloaded instead. */
function readRun(image: FileImage | undefined, { position, length }: Run): Buffer | undefined {
  try {
    return image?.open((read) => read(Buffer.allocUnsafe(length), position));
  } catch {
    return undefined;
  }
}

/** Fetches the sites' missing chunks in a few parallel streams. An error of one site ends up in its `failure`. */
export async function download(api: SaveApi, sites: StagedSite[]): Promise<void> {
  const wanted = sites.flatMap((site) => (site.failure ? [] : [...site.missing.keys()].map((id) => ({ site, id }))));
  const size = Math.min(MAX_CHUNKS_PER_DOWNLOAD, Math.ceil(wanted.length / STREAMS));
  const batches: (typeof wanted)[] = [];
  while (wanted.length > 0) batches.push(wanted.splice(0, size));
  await pMap(batches, (batch) => api.getChunks(batch, ({ site, id }, packed) => site.addChunk(id, packed)), {
    concurrency: STREAMS,
  });
}
