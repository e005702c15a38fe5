import { closeSync, fdatasync, openSync } from 'node:fs';
import { promisify } from 'node:util';
import pMap from 'p-map';
import { type FileState, unlessMissing } from '../util/files.ts';

/** It leaves half of Node's threads to other work. */
const FILES_AT_ONCE = 2;

/** Resolves when what these files hold would survive a power cut. It may be awaited late, or never. */
export function flushFiles(files: Iterable<FileState>): Promise<unknown> {
  const flush = async ({ path }: FileState) => {
    const file = unlessMissing(() => openSync(path, 'r'));
    if (file !== undefined) await promisify(fdatasync)(file).finally(() => closeSync(file));
  };
  const flushing = pMap([...files], flush, { concurrency: FILES_AT_ONCE });
  flushing.catch(() => {});
  return flushing;
}
