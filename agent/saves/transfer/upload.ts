import pLimit from 'p-limit';
import { hashAt } from '../../../shared/merge/units.ts';
import type { SavedFile, SiteData } from '../../../shared/protocol/saves.ts';
import { FileChanged } from '../../chrome-files/snapshot/copies.ts';
import type { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { blockHasher } from './blocks.ts';
import { packChunk } from './chunk.ts';
import { ChunkPlan, type NewChunk } from './chunk-plan.ts';
import type { SaveApi } from './save-api.ts';

/** Asking whether the server has a smaller chunk takes as long as sending it. */
const LARGE_BYTES = 2 ** 18;
/** Large chunks go one at a time across all sites. More would delay the server's live sync, for little gain. */
const largeChunks = pLimit(1);

export interface BlockSource {
  /** The saved version whose chunks may be reused. */
  base: SiteData | undefined;
  /** The contents of each file that is not taken over from the base. */
  images: ReadonlyMap<SavedFile, FileImage>;
}

/** Sends the blocks of `data` that its base lacks, and returns the manifest with its chunks filled in. */
export async function upload(
  api: SaveApi,
  data: SiteData,
  { base, images }: BlockSource,
  onChunk: (unpackedBytes: number, sentBytes: number) => void,
): Promise<SiteData> {
  const [plan, hashBlock] = [new ChunkPlan(base), blockHasher(data.hashKey)];
  const buckets = data.buckets.map((bucket) => ({
    ...bucket,
    stores: bucket.stores.map((store) => ({ ...store, files: store.files.map((file) => plan.place(file)) })),
  }));
  const send = async ({ chunk, blocks }: NewChunk) => {
    const bytes = Buffer.allocUnsafe(chunk.unpackedSize);
    for (const { file, position, length, offset } of blocks) {
      const block = images.get(file)?.open((read) => read(bytes.subarray(offset, offset + length), position));
      if (!block || hashBlock(block) !== hashAt(file, position)) throw new FileChanged();
    }
    const { id, packed } = packChunk(bytes);
    chunk.id = id;
    const isOnServer = packed.length >= LARGE_BYTES && (await api.hasChunk(id));
    if (!isOnServer) await api.putChunk(id, packed);
    onChunk(chunk.unpackedSize, isOnServer ? 0 : packed.length);
  };
  for (const each of plan.newChunks)
    await (each.chunk.unpackedSize < LARGE_BYTES ? send(each) : largeChunks(() => send(each)));
  return { ...data, buckets, chunks: plan.chunks };
}
