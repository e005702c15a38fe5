import { createHash } from 'node:crypto';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { MAX_CHUNK_BYTES, MAX_SAVED_PROFILE_BYTES } from '../../shared/protocol/saves.ts';
import { SEAL_BYTES } from '../crypto/bulk-key.ts';
import { randomName } from '../crypto/ids.ts';
import { DamagedDataError } from '../crypto/secret-key.ts';
import type { ChunkStore } from '../store/chunks/chunk-store.ts';
import type { ListedChunk, SaveTable } from '../store/tables/saves.ts';
import { yieldAfterBytes } from '../util/yield-after-bytes.ts';

/** How long an uploaded chunk is kept while no commit refers to it. */
const UPLOAD_MS = 6 * 3_600_000;
/** Chunks may hold as many obsolete bytes as live ones, and a whole new save may be uploading. */
const MAX_STORED_BYTES = 3 * MAX_SAVED_PROFILE_BYTES;

/** A name starts with a timestamp, which distinguishes an upload in progress from a file orphaned by a crash. */
const newName = () => `${Date.now()}-${randomName()}`;
const aadOf = (id: string) => `chunk ${id}`;

/** An unreadable file counts as missing, which fails only its site. An unreachable store fails the whole request. */
const unlessUnreadable = (error: unknown) => (error instanceof ServiceError ? Promise.reject(error) : undefined);

type Parts = AsyncIterable<Buffer> | Buffer[];

/** Reads an upload, and checks its size and its hash. */
async function receive(parts: Parts, id: string): Promise<Buffer> {
  const received: Buffer[] = [];
  const hash = createHash('sha256');
  let size = 0;
  for await (const part of parts) {
    if (size + part.length > MAX_CHUNK_BYTES)
      throw new ServiceError('too_large', 'A chunk holds at most 2 MiB; send smaller ones.');
    await yieldAfterBytes(part.length);
    hash.update(part);
    size += part.length;
    received.push(part);
  }
  if (hash.digest('hex') === id) return Buffer.concat(received);
  throw new ServiceError('bad_request', 'The chunk does not match its hash; send it again.');
}

/** Encrypts chunks into the chunk store. A chunk is added to the database only after it is stored durably. */
export class Chunks {
  constructor(private readonly store: ChunkStore) {}

  /** Returns whether the profile has the chunk intact. If so, protects it from deletion until the coming commit. */
  async keep(table: SaveTable, id: string): Promise<boolean> {
    const chunk = (await table.findChunks([id])).get(id);
    const isThere = !!chunk && !!(await this.open(table, id, chunk));
    if (isThere) await table.keepChunks([id], Date.now() + UPLOAD_MS);
    return isThere;
  }

  async write(table: SaveTable, id: string, parts: Parts): Promise<void> {
    const bytes = await receive(parts, id);
    if (await this.keep(table, id)) return;
    if ((await table.storedBytes()) + bytes.length > MAX_STORED_BYTES) {
      throw new ServiceError(
        'too_large',
        'The profile has too many chunks that no save uses; try again in a few hours.',
      );
    }
    const name = newName();
    await this.store.put(table.profileId, name, await table.key.bulk.seal(bytes, aadOf(id)));
    await table.addChunk(id, { name, size: bytes.length, keepUntil: Date.now() + UPLOAD_MS, isMissing: false });
  }

  /** Yields the chunks in the order of `ids`. A damaged or missing chunk has no bytes. */
  async *read(table: SaveTable, ids: readonly string[]): AsyncGenerator<{ id: string; bytes: Buffer | undefined }> {
    const found = await table.findChunks(ids);
    for (const id of ids) {
      const chunk = found.get(id);
      yield { id, bytes: chunk && (await this.open(table, id, chunk)) };
    }
  }

  async copy(from: SaveTable, to: SaveTable, ids: readonly string[]): Promise<void> {
    for await (const { id, bytes } of this.read(from, ids)) {
      if (!bytes)
        throw new DamagedDataError('A chunk', 'save the site again from an orb that has it, or restore a backup');
      await this.write(to, id, [bytes]);
    }
  }

  async delete(profileId: string, names: readonly string[]): Promise<void> {
    for (const name of names) await this.store.delete(profileId, name);
  }

  /** Deletes the files in the chunk store that the database does not list. */
  async deleteOrphans(table: SaveTable): Promise<void> {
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

  private async open(table: SaveTable, id: string, chunk: ListedChunk): Promise<Buffer | undefined> {
    const sealed = await this.store.get(table.profileId, chunk.name, chunk.size + SEAL_BYTES).catch(unlessUnreadable);
    const bytes = sealed && (await table.key.bulk.open(sealed, aadOf(id)));
    // Commits may not refer to a chunk marked missing, so an orb that has the data uploads it again. The mark is
    // cleared if the file comes back, as when a volume is mounted again.
    if (chunk.isMissing !== !bytes) await table.markChunk(chunk.name, !bytes);
    return bytes;
  }
}
