import type { Command } from 'commander';
import { print } from './output.ts';
import { owner } from './owner.ts';
import { describeToggles, type Toggles, withToggles } from './toggles.ts';

export function fork(program: Command): void {
  withToggles(program.command('fork'))
    .description('copy a profile; the copy then goes its own way')
    .argument('<name>', "the original's name or ID")
    .argument('<new-name>', "the copy's name")
    .action(async (source: string, name: string, toggles: Toggles, command: Command) => {
      const copy = await (await owner()).forkProfile(source, { name, ...toggles });
      print(command, copy, `Copied ${source} to ${copy.name}. ${describeToggles(copy)}`);
    });
}
