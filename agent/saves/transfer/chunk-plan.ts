import { filesOf, hashAt, runsOf } from '../../../shared/merge/units.ts';
import { BLOCK_BYTES, CHUNK_BYTES, type SavedFile, type SiteData } from '../../../shared/protocol/saves.ts';

type Chunk = SiteData['chunks'][number];

export interface NewChunk {
  /** Its ID is set when it is packed. */
  chunk: Chunk;
  /** `position` is in the file, and `offset` in the chunk. */
  blocks: { file: SavedFile; position: number; length: number; offset: number }[];
}

/**
 * Assigns each block to a chunk: one of the base version's if that has the block, otherwise a new one. The same blocks
 * always give the same chunks, so an interrupted upload can skip the chunks that the server already has.
 */
export class ChunkPlan {
  readonly newChunks: NewChunk[] = [];
  private readonly locationsByHash = new Map<string, [chunk: Chunk, offset: number]>();
  private readonly indexes = new Map<Chunk, number>();

  constructor(base: SiteData | undefined) {
    if (!base) return;
    for (const file of filesOf(base)) {
      for (const { chunk, offset, length, position } of runsOf(file, base)) {
        for (let at = 0; chunk && at < length; at += BLOCK_BYTES)
          this.locationsByHash.set(hashAt(file, position + at), [chunk, offset + at]);
      }
    }
  }

  /** The chunks that the placed files use. A file's runs are indexes into this list. */
  get chunks(): Chunk[] {
    return [...this.indexes.keys()];
  }

  /** Returns the file with its runs filled in. */
  place(file: SavedFile): SavedFile {
    const runs: SavedFile['runs'] = [];
    for (let position = 0; position < file.size; position += BLOCK_BYTES) {
      const length = Math.min(BLOCK_BYTES, file.size - position);
      const [chunk, offset] = this.locationsByHash.get(hashAt(file, position)) ?? this.append(file, position, length);
      const index = this.indexes.get(chunk) ?? this.indexes.size;
      this.indexes.set(chunk, index);
      const last = runs.at(-1);
      if (last?.[0] === index && last[1] + last[2] === offset) last[2] += length;
      else runs.push([index, offset, length]);
    }
    return { ...file, runs };
  }

  private append(file: SavedFile, position: number, length: number): [Chunk, number] {
    let last = this.newChunks.at(-1);
    if (!last || last.chunk.unpackedSize + length > CHUNK_BYTES) {
      last = { chunk: { id: '', unpackedSize: 0 }, blocks: [] };
      this.newChunks.push(last);
    }
    const offset = last.chunk.unpackedSize;
    this.locationsByHash.set(hashAt(file, position), [last.chunk, offset]);
    last.blocks.push({ file, position, length, offset });
    last.chunk.unpackedSize += length;
    return [last.chunk, offset];
  }
}
