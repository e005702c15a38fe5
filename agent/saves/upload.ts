import { readSync } from 'node:fs';
import pMap from 'p-map';
import { blockLength, filesOf } from '../../shared/merge/units.ts';
import { BLOCK_BYTES, CHUNK_BYTES, type SiteData } from '../../shared/protocol/saves.ts';
import { withFile } from './blocks.ts';
import type { Capture } from './capture.ts';
import { pack, withChunkBuffer } from './chunk.ts';
import type { SaveApi } from './save-api.ts';

type Chunk = SiteData['chunks'][number];
type Piece = { copy: string; position: number; length: number };

const CHUNKS_AT_ONCE = 3;

/**
 * Sends the blocks of `draft` that `base` lacks, packed into chunks, and returns the finished manifest. The same blocks
 * pack into the same chunks, so an upload that was cut goes on where it stopped.
 */
export async function upload(
  api: SaveApi,
  draft: SiteData,
  copies: Capture['copies'],
  base: SiteData | undefined,
  onChunk: (unpackedBytes: number, sentBytes: number) => void,
): Promise<SiteData> {
  const places = new Map<string, { chunk: Chunk; offset: number }>();
  for (const [hash, index, offset] of base ? filesOf(base).flatMap(({ blocks }) => blocks) : []) {
    const chunk = base?.chunks[index];
    if (chunk) places.set(hash, { chunk, offset });
  }

  const planned: { chunk: Chunk; pieces: Piece[] }[] = [];
  const numbers = new Map<Chunk, number>();
  const placeNew = (piece: Piece) => {
    let last = planned.at(-1);
    if (!last || last.chunk.unpackedSize + piece.length > CHUNK_BYTES) {
      last = { chunk: { id: '', unpackedSize: 0 }, pieces: [] };
      planned.push(last);
    }
    last.pieces.push(piece);
    last.chunk.unpackedSize += piece.length;
    return { chunk: last.chunk, offset: last.chunk.unpackedSize - piece.length };
  };
  const data = structuredClone(draft);
  const sources = filesOf(draft).map((file) => copies.get(file) ?? '');
  filesOf(data).forEach((file, fileIndex) => {
    file.blocks = file.blocks.map(([hash], index) => {
      const piece = { copy: sources[fileIndex] ?? '', position: index * BLOCK_BYTES, length: blockLength(file, index) };
      const place = places.get(hash) ?? placeNew(piece);
      places.set(hash, place);
      const number = numbers.get(place.chunk) ?? numbers.size;
      numbers.set(place.chunk, number);
      return [hash, number, place.offset];
    });
  });

  const send = ({ chunk, pieces }: (typeof planned)[number]) =>
    withChunkBuffer(async (buffer) => {
      const { id, packed } = await pack(buffer, chunk.unpackedSize, (bytes) => gather(pieces, bytes));
      chunk.id = id;
      const isThere = await api.hasChunk(id);
      if (!isThere) await api.putChunk(id, packed);
      onChunk(chunk.unpackedSize, isThere ? 0 : packed.length);
    });
  await pMap(planned, send, { concurrency: CHUNKS_AT_ONCE });
  return { ...data, chunks: [...numbers.keys()] };
}

function gather(pieces: Piece[], bytes: Buffer): void {
  let offset = 0;
  for (const { copy, position, length } of pieces) {
    const read = withFile(copy, 'r', (descriptor) => readSync(descriptor, bytes, offset, length, position));
    if (read !== length) throw new Error('a copy was cut short');
    offset += length;
  }
}
