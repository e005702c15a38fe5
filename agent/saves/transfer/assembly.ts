import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { withChunkRoom } from '../../../shared/buffers.ts';
import { filesOf, hashAt, isSound, runsOf } from '../../../shared/merge/units.ts';
import { groupBy } from '../../../shared/model/group.ts';
import { BLOCK_BYTES, type SavedFile, type SiteData } from '../../../shared/protocol/saves.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { writeAt } from '../../chrome-files/write-at.ts';
import { withFile } from '../../util/files.ts';
import { blockHasher } from './blocks.ts';
import { type Received, unpack } from './chunk.ts';

/** A stretch of an unpacked chunk, and where it belongs. */
interface Run {
  file: SavedFile;
  path: string;
  position: number;
  offset: number;
  length: number;
}

/** One site's files, put together in a folder under names of our own, from blocks that match their hashes. */
export class Assembly {
  readonly paths = new Map<SavedFile, string>();
  /** The runs that it still lacks, by their chunk's ID. */
  readonly runs: Map<string, Run[]>;
  /** After the first thing that has gone wrong it takes nothing more. */
  failure?: unknown;
  private readonly hashBlock: (block: Buffer) => string;

  constructor(
    data: SiteData,
    private readonly folder: string,
    private readonly onBytes: (bytes: number) => void,
  ) {
    if (!isSound(data)) throw new Error('its manifest names a path outside its folder, or is incomplete');
    const runs = filesOf(data).flatMap((file, index) => {
      const path = join(folder, String(index));
      this.paths.set(file, path);
      if (file.size === 0) withFile(path, 'w', () => {});
      return runsOf(file, data).map((run) => ({ ...run, file, path }));
    });
    this.runs = groupBy(runs, ({ chunk }) => chunk?.id);
    this.hashBlock = blockHasher(data.hashKey);
  }

  /** Takes what the orb's own versions of the files have in the same place, so that only changes need to travel. */
  takeOwn(own: ReadonlyMap<SavedFile, FileImage>): Promise<void> {
    const takeRuns = async (room: ArrayBuffer) => {
      for (const [id, runs] of this.runs) {
        const lacking: Run[] = [];
        for (const run of runs) {
          const bytes = readOwn(own.get(run.file), run, room);
          if (bytes && this.fits(run, bytes)) await this.write(run, bytes);
          else lacking.push(run);
        }
        if (lacking.length > 0) this.runs.set(id, lacking);
        else this.runs.delete(id);
      }
    };
    return this.unlessFailed(() => withChunkRoom(takeRuns));
  }

  takeChunk(id: string, packed: Received): Promise<void> {
    return this.unlessFailed(async () => {
      if (packed.length === 0) throw new Error('a chunk is damaged or missing on the server');
      const unpacked = await unpack(packed);
      for (const run of this.runs.get(id) ?? []) {
        const bytes = unpacked.subarray(run.offset, run.offset + run.length);
        if (!this.fits(run, bytes)) throw new Error('a chunk is damaged');
        await this.write(run, bytes);
      }
      this.runs.delete(id);
    });
  }

  fail(error: unknown): void {
    this.failure ??= error;
    // At once, since the other sites may need the room.
    rmSync(this.folder, { recursive: true, force: true });
  }

  private fits({ file, position, length }: Run, bytes: Buffer): boolean {
    for (let at = 0; at < length; at += BLOCK_BYTES) {
      if (this.hashBlock(bytes.subarray(at, at + BLOCK_BYTES)) !== hashAt(file, position + at)) return false;
    }
    return true;
  }

  private async write({ path, position, length }: Run, bytes: Buffer): Promise<void> {
    await writeAt(path, bytes, position);
    this.onBytes(length);
  }

  private async unlessFailed(work: () => Promise<void>): Promise<void> {
    try {
      if (!this.failure) await work();
    } catch (error) {
      this.fail(error);
    }
  }
}

/** A file that cannot be read is one more reason to restore it. */
function readOwn(image: FileImage | undefined, { position, length }: Run, room: ArrayBuffer): Buffer | undefined {
  try {
    return image?.open((read) => read(Buffer.from(room, 0, length), position));
  } catch {
    return undefined;
  }
}
