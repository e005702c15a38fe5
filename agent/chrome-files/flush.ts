import { closeSync, fdatasync, openSync } from 'node:fs';
import { promisify } from 'node:util';
import pMap from 'p-map';
import { unlessMissing } from '../util/files.ts';

/** Leaves half of Node's thread pool to other work. */
const FILES_AT_ONCE = 2;

/** Resolves when the files' contents would survive a power cut. A failure is thrown only to a caller that awaits it. */
export function flushFiles(files: { path: string }[]): Promise<unknown> {
  const flush = async ({ path }: { path: string }) => {
    const file = unlessMissing(() => openSync(path, 'r'));
    if (file !== undefined) await promisify(fdatasync)(file).finally(() => closeSync(file));
  };
  const flushing = pMap(files, flush, { concurrency: FILES_AT_ONCE });
  flushing.catch(() => {});
  return flushing;
}
