import { filesOf, hashAt, runsOf } from '../../../shared/merge/units.ts';
import { BLOCK_BYTES, CHUNK_BYTES, type SavedFile, type SiteData } from '../../../shared/protocol/saves.ts';

type Chunk = SiteData['chunks'][number];

/** A block of a file that goes into a new chunk. */
export interface Piece {
  file: SavedFile;
  position: number;
  length: number;
}

/**
 * Finds each block a place: where the base has it, or else in a new chunk. The same blocks pack into the same chunks,
 * so an upload that was cut goes on where it stopped.
 */
export class ChunkPlan {
  /** Each gets its ID when it is packed. */
  readonly newChunks: { chunk: Chunk; pieces: Piece[] }[] = [];
  private readonly places = new Map<string, [chunk: Chunk, offset: number]>();
  private readonly numbers = new Map<Chunk, number>();

  constructor(base: SiteData | undefined) {
    if (!base) return;
    for (const file of filesOf(base)) {
      for (const { chunk, offset, length, position } of runsOf(file, base)) {
        for (let at = 0; chunk && at < length; at += BLOCK_BYTES)
          this.places.set(hashAt(file, position + at), [chunk, offset + at]);
      }
    }
  }

  /** The chunks that the placed files use, in the order by which their runs name them. */
  get chunks(): Chunk[] {
    return [...this.numbers.keys()];
  }

  place(file: SavedFile): SavedFile {
    const runs: SavedFile['runs'] = [];
    for (let position = 0; position < file.size; position += BLOCK_BYTES) {
      const length = Math.min(BLOCK_BYTES, file.size - position);
      const [chunk, offset] = this.places.get(hashAt(file, position)) ?? this.placeNew({ file, position, length });
      const number = this.numbers.get(chunk) ?? this.numbers.size;
      this.numbers.set(chunk, number);
      const last = runs.at(-1);
      if (last?.[0] === number && last[1] + last[2] === offset) last[2] += length;
      else runs.push([number, offset, length]);
    }
    return { ...file, runs };
  }

  private placeNew(piece: Piece): [Chunk, number] {
    let last = this.newChunks.at(-1);
    if (!last || last.chunk.unpackedSize + piece.length > CHUNK_BYTES) {
      last = { chunk: { id: '', unpackedSize: 0 }, pieces: [] };
      this.newChunks.push(last);
    }
    const place: [Chunk, number] = [last.chunk, last.chunk.unpackedSize];
    this.places.set(hashAt(piece.file, piece.position), place);
    last.pieces.push(piece);
    last.chunk.unpackedSize += piece.length;
    return place;
  }
}
