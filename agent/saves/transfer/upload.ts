import pLimit from 'p-limit';
import { withChunkRoom } from '../../../shared/buffers.ts';
import { hashAt } from '../../../shared/merge/units.ts';
import type { SiteData } from '../../../shared/protocol/saves.ts';
import { Overtaken } from '../../chrome-files/snapshot/copies.ts';
import type { Capture } from '../save/capture.ts';
import { blockHasher } from './blocks.ts';
import { pack } from './chunk.ts';
import { ChunkPlan, type Piece } from './chunk-plan.ts';
import type { SaveApi } from './save-api.ts';

/** Asking whether the server has a smaller chunk takes as long as sending it. */
const LARGE_BYTES = 2 ** 18;
/** Large chunks go one at a time, whatever their site. More would keep the server from sign-ins, for little gain. */
const largeChunks = pLimit(1);

/** Sends the blocks of `draft` that its base lacks, and returns the finished manifest. */
export async function upload(
  api: SaveApi,
  draft: SiteData,
  capture: Capture,
  onChunk: (unpackedBytes: number, sentBytes: number) => void,
): Promise<SiteData> {
  const plan = new ChunkPlan(capture.base);
  const buckets = draft.buckets.map((bucket) => ({
    ...bucket,
    stores: bucket.stores.map((store) => ({ ...store, files: store.files.map((file) => plan.place(file)) })),
  }));
  const send = ({ chunk, pieces }: ChunkPlan['newChunks'][number]) =>
    withChunkRoom(async (room) => {
      const { id, packed } = pack(Buffer.from(room), chunk.unpackedSize, (bytes) => gather(capture, pieces, bytes));
      chunk.id = id;
      const isThere = packed.length >= LARGE_BYTES && (await api.hasChunk(id));
      if (!isThere) await api.putChunk(id, packed);
      onChunk(chunk.unpackedSize, isThere ? 0 : packed.length);
    });
  for (const planned of plan.newChunks)
    await (planned.chunk.unpackedSize < LARGE_BYTES ? send(planned) : largeChunks(() => send(planned)));
  return { ...draft, buckets, chunks: plan.chunks };
}

function gather({ images, hashKey }: Capture, pieces: Piece[], bytes: Buffer): void {
  const hashBlock = blockHasher(hashKey);
  let offset = 0;
  for (const { file, position, length } of pieces) {
    const block = images.get(file)?.open((read) => read(bytes.subarray(offset, offset + length), position));
    if (!block || hashBlock(block) !== hashAt(file, position)) throw new Overtaken();
    offset += length;
  }
}
