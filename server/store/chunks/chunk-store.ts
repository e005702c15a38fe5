import { createReadStream } from 'node:fs';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../../util/errors.ts';
import { syncFile, syncFolder } from '../../util/fsync.ts';

/** Stores encrypted chunks. Each name is written only once, so a store needs no locks and no atomic replace. */
export interface ChunkStore {
  /** Resolves when the bytes would survive a crash. */
  put(profileId: string, name: string, bytes: Buffer): Promise<void>;
  /** Returns at most `maxBytes`, or undefined if the chunk is missing. */
  get(profileId: string, name: string, maxBytes: number): Promise<Buffer | undefined>;
  delete(profileId: string, name: string): Promise<void>;
  names(profileId: string): Promise<string[]>;
  erase(profileId: string): Promise<void>;
}

function unlessMissing(error: unknown): undefined {
  if (codeOf(error) !== 'ENOENT') throw error;
  return undefined;
}

export class FolderChunkStore implements ChunkStore {
  constructor(private readonly root: string) {}

  async put(profileId: string, name: string, bytes: Buffer): Promise<void> {
    const folder = join(this.root, profileId);
    if (await mkdir(folder, { recursive: true, mode: 0o700 })) await syncFolder(this.root);
    try {
      await writeFile(join(folder, name), bytes, { mode: 0o600 });
      await Promise.all([syncFile(join(folder, name)), syncFolder(folder)]);
    } catch (error) {
      await this.delete(profileId, name);
      throw error;
    }
  }

  async get(profileId: string, name: string, maxBytes: number): Promise<Buffer | undefined> {
    const file = createReadStream(join(this.root, profileId, name), { end: maxBytes - 1, highWaterMark: maxBytes });
    return file.toArray().then(Buffer.concat, unlessMissing);
  }

  async delete(profileId: string, name: string): Promise<void> {
    await rm(join(this.root, profileId, name), { force: true });
  }

  async names(profileId: string): Promise<string[]> {
    return (await readdir(join(this.root, profileId)).catch(unlessMissing)) ?? [];
  }

  async erase(profileId: string): Promise<void> {
    await rm(join(this.root, profileId), { recursive: true, force: true });
  }
}
