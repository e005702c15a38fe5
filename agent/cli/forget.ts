import type { Command } from 'commander';
import { confirmed, print } from './output.ts';
import { owner } from './owner.ts';

export function forget(program: Command): void {
  program
    .command('forget')
    .description('erase all that a profile holds of one site')
    .argument('<name>')
    .argument('<site>', 'a site, or any host or address of it')
    .option('-y, --yes', 'do not ask')
    .action(async (name: string, typed: string, options: { yes?: boolean }, command: Command) => {
      const site = (await import('../../shared/model/site.ts')).siteAsTyped(typed);
      if (!(await confirmed(`Erase all that ${name} holds of ${site}?`, options))) return;
      await (await owner()).forgetSite(name, site);
      print(
        command,
        { forgotten: site },
        `${name} has forgotten ${site}. A running Chrome is signed out, but keeps the site's data and passwords, and saves no more of its data, until it restarts.`,
      );
    });
}
