import type { Command } from 'commander';
import { print } from './output.ts';
import { owner } from './owner.ts';

export function rename(program: Command): void {
  program
    .command('rename')
    .description('rename a profile')
    .argument('<name>')
    .argument('<new-name>')
    .action(async (name: string, newName: string, _options: unknown, command: Command) => {
      const profile = await (await owner()).updateProfile(name, { name: newName });
      print(command, profile, `Renamed ${name} to ${profile.name}.`);
    });
}
