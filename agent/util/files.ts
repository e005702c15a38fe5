import { closeSync, openSync, readdirSync, readFileSync, rmSync, writeSync } from 'node:fs';
import { unlessGone } from './failure.ts';

/** Undefined if the file does not exist, or has just been removed. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    return unlessGone(error);
  }
}

export const readText = (path: string) => unlessMissing(() => readFileSync(path, 'utf8'));

export const entriesOf = (folder: string) => unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [];

export const removeAll = (path: string) => rmSync(path, { recursive: true, force: true });

export function withFile<T>(path: string, flags: string | number, use: (descriptor: number) => T): T {
  const descriptor = openSync(path, flags, 0o600);
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** On a nearly full disk a write is partial, and only the next write throws. */
export function writeAll(descriptor: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length;)
    done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
}
