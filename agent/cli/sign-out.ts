import type { Command } from 'commander';
import { print } from './output.ts';
import { owner } from './owner.ts';

export function signOut(program: Command): void {
  program
    .command('sign-out')
    .description('sign a profile out of one site, in every orb')
    .argument('<name>')
    .argument('<site>', 'a site, or any host or address of it')
    .action(async (name: string, typed: string, _options: unknown, command: Command) => {
      const site = (await import('../../shared/model/site.ts')).siteAsTyped(typed);
      await (await owner()).signOutSite(name, site);
      print(command, { signedOut: site }, `Signed ${name} out of ${site}.`);
    });
}
