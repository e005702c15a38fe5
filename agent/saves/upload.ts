import pMap from 'p-map';
import { withChunkRoom } from '../../shared/buffers.ts';
import { blockLength, filesOf } from '../../shared/merge/units.ts';
import { BLOCK_BYTES, CHUNK_BYTES, type SavedFile, type SiteData } from '../../shared/protocol/saves.ts';
import { Overtaken } from '../disk/copies.ts';
import type { FileImage } from '../disk/file-image.ts';
import { blockHasher, type HashBlock } from './blocks.ts';
import type { Capture } from './capture.ts';
import { pack } from './chunk.ts';
import type { SaveApi } from './save-api.ts';

type Chunk = SiteData['chunks'][number];
type Piece = { image: FileImage | undefined; position: number; length: number; hash: string };

const CHUNKS_AT_ONCE = 2;
/** Asking whether the server has a smaller chunk takes as long as sending it. */
const WORTH_ASKING_BYTES = 2 ** 18;

/**
 * Sends the blocks of `draft` that its base lacks, packed into chunks, and returns the finished manifest. The same
 * blocks pack into the same chunks, so an upload that was cut goes on where it stopped.
 */
export async function upload(
  api: SaveApi,
  draft: SiteData,
  { images, base }: Capture,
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
  const placeFile = (file: SavedFile): SavedFile => ({
    ...file,
    blocks: file.blocks.map(([hash], index) => {
      const place =
        places.get(hash) ??
        placeNew({ image: images.get(file), position: index * BLOCK_BYTES, length: blockLength(file, index), hash });
      places.set(hash, place);
      const number = numbers.get(place.chunk) ?? numbers.size;
      numbers.set(place.chunk, number);
      return [hash, number, place.offset];
    }),
  });
  const buckets = draft.buckets.map((bucket) => ({
    ...bucket,
    stores: bucket.stores.map((store) => ({ ...store, files: store.files.map(placeFile) })),
  }));

  const hashBlock = blockHasher(draft.hashKey);
  const send = ({ chunk, pieces }: (typeof planned)[number]) =>
    withChunkRoom(async (room) => {
      const { id, packed } = pack(Buffer.from(room), chunk.unpackedSize, (bytes) => gather(pieces, bytes, hashBlock));
      chunk.id = id;
      const isThere = packed.length >= WORTH_ASKING_BYTES && (await api.hasChunk(id));
      if (!isThere) await api.putChunk(id, packed);
      onChunk(chunk.unpackedSize, isThere ? 0 : packed.length);
    });
  await pMap(planned, send, { concurrency: CHUNKS_AT_ONCE });
  return { ...draft, buckets, chunks: [...numbers.keys()] };
}

function gather(pieces: Piece[], bytes: Buffer, hashBlock: HashBlock): void {
  let offset = 0;
  for (const { image, position, length, hash } of pieces) {
    const block = image?.open((read) => read(bytes.subarray(offset, offset + length), position));
    if (!block || hashBlock(block) !== hash) throw new Overtaken();
    offset += length;
  }
}
