import { spawnSync } from 'node:child_process';
import { hostname } from 'node:os';
import { basename } from 'node:path';

/** The server takes one line of up to 200 characters. */
export const asTitle = (text: string) =>
  text
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, 200)
    .toWellFormed();

/** The Git repository around the working folder, or else the machine. */
export function placeName(): string {
  const { status, stdout } = spawnSync('git', ['rev-parse', '--show-toplevel'], { encoding: 'utf8' });
  return asTitle(status === 0 ? basename(stdout.trim()) : hostname());
}
