import { ServiceError } from '../../shared/protocol/errors.ts';
import { MAX_SAVED_PROFILE_BYTES } from '../../shared/protocol/saves.ts';
import { release } from '../../shared/release.ts';
import { randomName } from '../crypto/ids.ts';
import { Damaged } from '../crypto/secret-key.ts';
import type { SaveTable } from '../store/saves.ts';
import type { ChunkStore } from './chunk-store.ts';

/** How long an uploaded chunk waits for the commit that uses it. */
const UPLOAD_MS = 6 * 3_600_000;
/** A site's chunks may hold as many dead bytes as live ones, and a whole save may be on its way. */
const MAX_STORED_BYTES = 3 * MAX_SAVED_PROFILE_BYTES;

/** A name starts with its time, which tells an upload that is under way from one that a crash left behind. */
const newName = () => `${Date.now()}-${randomName()}`;
const placeOf = (id: string) => `chunk ${id}`;

/** A profile's chunks: sealed in the chunk store, and listed in the database only once they are safely there. */
export class Chunks {
  constructor(private readonly store: ChunkStore) {}

  /** Whether the profile has the chunk. If so, it is kept for the coming commit. */
  async keep(table: SaveTable, id: string): Promise<boolean> {
    const bytes = await this.read(table, id).catch((error) => {
      if (!(error instanceof ServiceError)) throw error;
    });
    if (!bytes) return false;
    release(bytes);
    await table.keepChunks([id], Date.now() + UPLOAD_MS);
    return true;
  }

  /** `bytes` is released. */
  async write(table: SaveTable, id: string, bytes: Buffer<ArrayBuffer>): Promise<void> {
    // On another thread, so that sign-ins do not wait for it.
    if (Buffer.from(await crypto.subtle.digest('SHA-256', bytes)).toString('hex') !== id) {
      throw new ServiceError('bad_request', 'The chunk does not match its hash; send it again.');
    }
    if (await this.keep(table, id)) return;
    if ((await table.storedBytes()) + bytes.length > MAX_STORED_BYTES) {
      throw new ServiceError(
        'too_large',
        'The profile has too many chunks that no save uses; try again in a few hours.',
      );
    }
    const [name, size, sealed] = [newName(), bytes.length, table.key.sealBulk(bytes, placeOf(id))];
    release(bytes);
    await this.store.put(table.profileId, name, sealed);
    release(sealed);
    await table.addChunk(id, { name, size, keepUntil: Date.now() + UPLOAD_MS });
  }

  /** A damaged chunk is struck from the list, so that the next save of an orb that has its data sends it again. */
  async read(table: SaveTable, id: string): Promise<Buffer<ArrayBuffer>> {
    const name = (await table.chunkNames([id])).get(id);
    if (!name)
      throw new ServiceError('not_found', 'The server has no such chunk; save the site again from an orb that has it.');
    const sealed = await this.store.get(table.profileId, name);
    const bytes = sealed && table.key.openBulk(sealed, placeOf(id));
    if (sealed) release(sealed);
    if (bytes) return bytes;
    // One that is missing may be on a volume that comes back.
    if (sealed) await table.dropChunk(name);
    throw new Damaged('A chunk', 'save the site again from an orb that has it, or restore a backup');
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
}
