import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { Failure } from '../util/failure.ts';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function onPath(name: string): string[] {
  return (process.env.PATH ?? '').split(delimiter).map((folder) => resolve(folder, name));
}

/** `agent-browser install` puts each version in a folder of its own. The newest comes first. */
function installedByAgentBrowser(): string[] {
  const root = join(homedir(), '.agent-browser', 'browsers');
  const versions = existsSync(root) ? readdirSync(root) : [];
  versions.sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  return versions.flatMap((version) => [
    join(root, version, 'chrome'),
    join(root, version, 'chrome-linux64', 'chrome'),
  ]);
}

export function findChrome(chosen: string | undefined): string {
  if (chosen) {
    const found = (chosen.includes('/') ? [resolve(chosen)] : onPath(chosen)).find(isProgram);
    if (found) return found;
    throw new Failure(`AMP_PROFILE_CHROME names ${chosen}, which is not a program; point it at Chrome, or unset it.`);
  }
  const found = [...NAMES.flatMap(onPath), ...installedByAgentBrowser()].find(isProgram);
  if (found) return found;
  throw new Failure('No Chrome or Chromium was found on PATH; install one, or set AMP_PROFILE_CHROME.');
}
