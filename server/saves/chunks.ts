import { createHash } from 'node:crypto';
import { release, withChunkRoom } from '../../shared/buffers.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { MAX_CHUNK_BYTES, MAX_SAVED_PROFILE_BYTES } from '../../shared/protocol/saves.ts';
import { SEAL_BYTES } from '../crypto/bulk-key.ts';
import { randomName } from '../crypto/ids.ts';
import { Damaged } from '../crypto/secret-key.ts';
import { giveWay } from '../give-way.ts';
import type { ListedChunk, SaveTable } from '../store/saves.ts';
import type { ChunkStore } from './chunk-store.ts';

/** How long an uploaded chunk waits for the commit that uses it. */
const UPLOAD_MS = 6 * 3_600_000;
/** A site's chunks may hold as many dead bytes as live ones, and a whole save may be on its way. */
const MAX_STORED_BYTES = 3 * MAX_SAVED_PROFILE_BYTES;

/** A name starts with its time, which tells an upload that is under way from one that a crash left behind. */
const newName = () => `${Date.now()}-${randomName()}`;
const placeOf = (id: string) => `chunk ${id}`;

/** A file that cannot be read counts as missing, and fails only its site. A store that is away fails the request. */
const unlessUnreadable = (error: unknown) => (error instanceof ServiceError ? Promise.reject(error) : undefined);

type Parts = AsyncIterable<Buffer> | Buffer[];

/** Returns the chunk's size. */
async function receive(parts: Parts, id: string, into: Buffer): Promise<number> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const part of parts) {
    if (size + part.length > MAX_CHUNK_BYTES)
      throw new ServiceError('too_large', 'A chunk holds at most 2 MiB; send smaller ones.');
    await giveWay(part.length);
    hash.update(part);
    size += part.copy(into, size);
    release(part);
  }
  if (hash.digest('hex') === id) return size;
  throw new ServiceError('bad_request', 'The chunk does not match its hash; send it again.');
}

/** A profile's chunks: sealed in the chunk store, and listed in the database only once they are safely there. */
export class Chunks {
  constructor(private readonly store: ChunkStore) {}

  /** Whether the profile has the chunk. If so, it is kept for the coming commit. */
  async keep(table: SaveTable, id: string): Promise<boolean> {
    const chunk = (await table.findChunks([id])).get(id);
    const isThere = !!chunk && (await withChunkRoom(async (room) => !!(await this.open(table, id, chunk, room))));
    if (isThere) await table.keepChunks([id], Date.now() + UPLOAD_MS);
    return isThere;
  }

  write(table: SaveTable, id: string, parts: Parts): Promise<void> {
    return withChunkRoom(async (room) => {
      const size = await receive(parts, id, Buffer.from(room));
      if (await this.keep(table, id)) return;
      if ((await table.storedBytes()) + size > MAX_STORED_BYTES) {
        throw new ServiceError(
          'too_large',
          'The profile has too many chunks that no save uses; try again in a few hours.',
        );
      }
      const name = newName();
      await this.store.put(table.profileId, name, await table.key.bulk.seal(Buffer.from(room), size, placeOf(id)));
      await table.addChunk(id, { name, size, keepUntil: Date.now() + UPLOAD_MS, isMissing: false });
    });
  }

  /** Lends each chunk to `use` in turn. One that is damaged or missing comes as undefined. */
  read(
    table: SaveTable,
    ids: readonly string[],
    use: (id: string, bytes: Buffer | undefined) => Promise<void>,
  ): Promise<void> {
    return withChunkRoom(async (room) => {
      const found = await table.findChunks(ids);
      for (const id of ids) {
        const chunk = found.get(id);
        await use(id, chunk && (await this.open(table, id, chunk, room)));
      }
    });
  }

  async copy(from: SaveTable, to: SaveTable, ids: readonly string[]): Promise<void> {
    await this.read(from, ids, async (id, bytes) => {
      if (!bytes) throw new Damaged('A chunk', 'save the site again from an orb that has it, or restore a backup');
      await this.write(to, id, [bytes]);
    });
  }

  async delete(profileId: string, names: readonly string[]): Promise<void> {
    for (const name of names) await this.store.delete(profileId, name);
  }

  /** Removes what lies in the store and is not listed. */
  async deleteStrays(table: SaveTable): Promise<void> {
    const old = (await this.store.names(table.profileId)).filter(
      (name) => Number.parseInt(name, 10) < Date.now() - UPLOAD_MS,
    );
    const listed = await table.allChunkNames();
    await this.delete(
      table.profileId,
      old.filter((name) => !listed.has(name)),
    );
  }

  erase(profileId: string): Promise<void> {
    return this.store.erase(profileId);
  }

  private async open(table: SaveTable, id: string, chunk: ListedChunk, room: ArrayBuffer): Promise<Buffer | undefined> {
    const sealed = await this.store
      .get(table.profileId, chunk.name, Buffer.from(room, 0, chunk.size + SEAL_BYTES))
      .catch(unlessUnreadable);
    const bytes = sealed && (await table.key.bulk.open(sealed, placeOf(id)));
    // No save builds on a marked chunk, so an orb that has its data sends it again. Its volume may also come back.
    if (chunk.isMissing !== !bytes) await table.markChunk(chunk.name, !bytes);
    return bytes;
  }
}
