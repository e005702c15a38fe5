import type { Command } from 'commander';
import { print } from './output.ts';
import { owner } from './owner.ts';
import { describeToggles, type Toggles, withToggles } from './toggles.ts';

export function create(program: Command): void {
  withToggles(program.command('create'))
    .description('make a profile')
    .argument('<name>', '3 to 32 letters, digits and hyphens')
    .action(async (name: string, toggles: Toggles, command: Command) => {
      const profile = await (await owner()).createProfile({ name, ...toggles });
      print(command, profile, `Created ${profile.name}. ${describeToggles(profile)}`);
    });
}
