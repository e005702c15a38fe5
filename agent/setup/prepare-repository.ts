import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { version } from '../../package.json';
import { Failure } from '../util/failure.ts';
import { readText } from '../util/files.ts';
import { AGENTS_LINE, RESUME_BLOCK, setupBlock, withBlock } from './hooks.ts';
import { SKILL, SKILL_PATH } from './skill.ts';

const OWN_PACKAGE = `.agents/amp-profile-${version}.tgz`;

function withLine(notes = '# Notes for coding agents\n'): string {
  return notes.includes('amp profile use') ? notes : `${notes.replace(/\n?$/, '\n')}\n${AGENTS_LINE}\n`;
}

/** Orbs then run the very release that prepared the repository, and need no registry to have it. */
function packOurselves(file: string): void {
  const root = dirname(dirname(fileURLToPath(import.meta.url)));
  execFileSync('tar', [
    '-czf',
    file,
    '-C',
    dirname(root),
    ...['package.json', 'dist'].map((name) => join(basename(root), name)),
  ]);
}

/** Returns the files that it changed. Nothing is written unless every file can be. */
export function prepareRepository(root: string, { from }: { from?: string }): string[] {
  if (!existsSync(root)) throw new Failure(`${root} does not exist; name the repository's folder.`);
  const edits: Record<string, (text: string | undefined) => string> = {
    '.agents/setup': (text) => withBlock('.agents/setup', text, setupBlock(from ?? `./${OWN_PACKAGE}`)),
    '.agents/resume': (text) => withBlock('.agents/resume', text, RESUME_BLOCK),
    'AGENTS.md': withLine,
    [SKILL_PATH]: (text) => text ?? SKILL,
  };
  const changes = Object.entries(edits).flatMap(([name, edit]) => {
    const before = readText(join(root, name));
    const after = edit(before);
    return after === before ? [] : { name, after };
  });

  mkdirSync(dirname(join(root, SKILL_PATH)), { recursive: true });
  const needsPackage = !from && !existsSync(join(root, OWN_PACKAGE));
  if (needsPackage) packOurselves(join(root, OWN_PACKAGE));
  for (const { name, after } of changes) writeFileSync(join(root, name), after);
  for (const hook of ['setup', 'resume'].map((name) => join(root, '.agents', name)))
    chmodSync(hook, statSync(hook).mode | 0o111);
  return [...changes.map(({ name }) => name), ...(needsPackage ? [OWN_PACKAGE] : [])];
}
