import type { Command } from 'commander';
import { count, print, table } from './output.ts';
import { owner } from './owner.ts';

export function sites(program: Command): void {
  program
    .command('sites')
    .description("list a profile's sites")
    .argument('<name>')
    .action(async (name: string, _options: unknown, command: Command) => {
      const all = await (await owner()).listSites(name);
      const summary = `${name} is signed in to ${count(all.filter(({ signedIn }) => signedIn).length, 'site')}.`;
      const rows = table(all.map(({ site, signedIn }) => [site, signedIn ? 'signed in' : 'not signed in']));
      print(command, { sites: all }, `${summary}\n${rows}`.trimEnd());
    });
}
