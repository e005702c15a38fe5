import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { syncFolder } from '../util/fsync.ts';
import { SecretKey } from './secret-key.ts';
import { KEY_BYTES } from './sodium.ts';

export function parseMasterKey(text: string, source: string): SecretKey {
  const trimmed = text.trim();
  const bytes = Buffer.from(trimmed, /^[0-9a-f]{64}$/i.test(trimmed) ? 'hex' : 'base64');
  if (bytes.length !== KEY_BYTES) {
    throw new Error(`${source} is not a master key (32 bytes in base64 or hex); put the right key there.`);
  }
  return new SecretKey(bytes);
}

export class KeyFile {
  constructor(readonly path: string) {}

  /** The file that holds the new key during a rotation. */
  get next(): KeyFile {
    return new KeyFile(`${this.path}.next`);
  }

  read(): SecretKey | undefined {
    return existsSync(this.path) ? parseMasterKey(readFileSync(this.path, 'utf8'), this.path) : undefined;
  }

  /** Creates the file atomically and never overwrites it, so two processes that start together get the same key. */
  async readOrCreate(): Promise<SecretKey> {
    const existing = this.read();
    if (existing) return existing;
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    const tempPath = `${this.path}.${process.pid}.tmp`;
    try {
      writeFileSync(tempPath, `${randomBytes(KEY_BYTES).toString('base64')}\n`, { mode: 0o600, flush: true });
      linkSync(tempPath, this.path);
    } catch (error) {
      if (!existsSync(this.path)) throw error;
    } finally {
      rmSync(tempPath, { force: true });
    }
    await syncFolder(dirname(this.path));
    return this.readOrCreate();
  }

  async promoteNext(): Promise<void> {
    renameSync(this.next.path, this.path);
    await syncFolder(dirname(this.path));
  }
}
