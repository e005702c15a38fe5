import { resolve } from 'node:path';
import type { Command } from 'commander';
import { print } from './output.ts';

const NEXT_STEPS = `Commit these files, and give the project's orbs AMP_PROFILE_URL and AMP_PROFILE_TOKEN (from "amp-profile token create").
The multiplayer guard works only if the host calls it before it shares a thread, and clearing an orb cannot recall what was copied from it.`;

export function init(program: Command): void {
  program
    .command('init')
    .description("make a repository's orbs use profiles")
    .argument('[dir]', "the repository's root", '.')
    .option('--from <source>', 'what npm installs in the orbs; by default a copy of this release, put into .agents/')
    .action(async (folder: string, { from }: { from?: string }, command: Command) => {
      const { prepareRepository } = await import('../setup/prepare-repository.ts');
      const changed = prepareRepository(resolve(folder), { from });
      const done = changed.length > 0 ? `Wrote ${changed.join(', ')}.` : 'The repository was ready already.';
      print(command, { changed, note: NEXT_STEPS }, `${done}\n${NEXT_STEPS}`);
    });
}
