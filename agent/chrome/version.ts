import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { StoreFormat } from '../../shared/protocol/saves.ts';
import { Failure } from '../util/failure.ts';
import { findChrome } from './find.ts';
import type { ChromeSettings } from './flags.ts';

const TIMEOUT_MS = 30_000;

/** The major version of the Chrome that would start now. It is asked each time, since a package update replaces it. */
export async function chromeVersion(settings: ChromeSettings): Promise<number> {
  const program = findChrome(settings.program);
  const { stdout } = await promisify(execFile)(program, ['--version'], { timeout: TIMEOUT_MS }).catch(() => ({
    stdout: '',
  }));
  const major = /\b(\d+)\.\d+\.\d+/.exec(stdout)?.[1];
  if (major) return Number(major);
  throw new Failure(`${program} did not tell its version; point AMP_PROFILE_CHROME at Chrome or Chromium.`);
}

/** With our flags Chrome reads both IndexedDB back ends. One that the user has set to either deletes the other's data. */
export function storeFormats({ extraArguments }: ChromeSettings): StoreFormat[] {
  const has = (pattern: RegExp) => extraArguments.some((given) => pattern.test(given));
  if (has(/^--enable-features=.*UseLevelDb|^--disable-features=.*IdbSqliteOnDiskRollout/)) return ['files', 'leveldb'];
  return has(/^--enable-features=.*(?:UseSqliteOnly|IdbSqliteBackingStore\b)/)
    ? ['files', 'sqlite']
    : ['files', 'leveldb', 'sqlite'];
}
