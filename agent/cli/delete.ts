import type { Command } from 'commander';
import { confirmed, print } from './output.ts';
import { owner } from './owner.ts';

export function remove(program: Command): void {
  program
    .command('delete')
    .description('erase a profile, on the server and in its orbs')
    .argument('<name>')
    .option('-y, --yes', 'do not ask')
    .action(async (name: string, options: { yes?: boolean }, command: Command) => {
      if (!(await confirmed(`Erase ${name}, with all its sign-ins, passwords and site data?`, options))) return;
      await (await owner()).deleteProfile(name);
      print(command, { deleted: name }, `Deleted ${name}.`);
    });
}
