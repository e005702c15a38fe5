import { chmodSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { Failure } from '../util/failure.ts';
import { shellQuote } from '../util/shell.ts';
import { print } from './output.ts';

const MARK = '# Written by amp-profile shim.';

/** Other shims on PATH are passed over, or two of them would call each other for ever. */
const script = (command: string) => `#!/bin/sh
${MARK}
if [ "\${1-}" = profile ]; then
  shift
  exec ${shellQuote(process.execPath)} ${shellQuote(command)} "$@"
fi
set -f
IFS=:
for folder in $PATH; do
  amp="\${folder:-.}/amp"
  if [ -f "$amp" ] && [ -x "$amp" ] && ! head -c 64 "$amp" | grep -qF ${shellQuote(MARK)}; then
    exec "$amp" "$@"
  fi
done
echo 'No other amp command is on PATH; install Amp, or run "amp profile".' >&2
exit 127
`;

function writeShim(folder: string): string {
  const path = join(resolve(folder), 'amp');
  const existing = lstatSync(path, { throwIfNoEntry: false });
  if (existing && !(existing.isFile() && readFileSync(path, 'latin1').includes(MARK))) {
    throw new Failure(`${path} is another program; choose a folder that comes before it on PATH.`);
  }
  mkdirSync(folder, { recursive: true });
  writeFileSync(path, script(fileURLToPath(new URL('amp-profile.js', import.meta.url))));
  chmodSync(path, 0o755);
  return path;
}

export function shim(program: Command): void {
  program
    .command('shim')
    .description('write an "amp" script, so that "amp profile …" works')
    .argument('<dir>', 'a folder early on PATH')
    .action((folder: string, _options: unknown, command: Command) => {
      const path = writeShim(folder);
      const isOnPath = (process.env.PATH ?? '').split(delimiter).some((entry) => resolve(entry) === resolve(folder));
      print(
        command,
        { path },
        `Wrote ${path}${isOnPath ? '' : `\nPut it on PATH: export PATH=${shellQuote(resolve(folder))}:"$PATH"`}`,
      );
    });
}
