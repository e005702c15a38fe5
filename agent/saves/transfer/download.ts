import pMap from 'p-map';
import { MAX_CHUNKS_A_DOWNLOAD } from '../../../shared/protocol/saves.ts';
import type { Assembly } from './assembly.ts';
import type { SaveApi } from './save-api.ts';

const STREAMS = 4;

/** Fetches the chunks that the sites lack, in a few streams. What goes wrong with one site is left in its `failure`. */
export async function download(api: SaveApi, sites: Assembly[]): Promise<void> {
  const wanted = sites.flatMap((site) => (site.failure ? [] : [...site.runs.keys()].map((id) => ({ site, id }))));
  const size = Math.min(MAX_CHUNKS_A_DOWNLOAD, Math.ceil(wanted.length / STREAMS));
  const batches: (typeof wanted)[] = [];
  while (wanted.length > 0) batches.push(wanted.splice(0, size));
  const fetchBatch = (batch: typeof wanted) =>
    api.getChunks(batch, ({ site, id }, packed) => site.takeChunk(id, packed));
  await pMap(batches, fetchBatch, { concurrency: STREAMS });
}
