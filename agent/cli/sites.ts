import type { Command } from 'commander';
import { STATE_LABELS, TAB_ONLY_NOTE } from '../../shared/client/sign-in-labels.ts';
import type { OrbSites } from '../control/requests.ts';
import { orbSites } from '../control/sign-ins.ts';
import { count, print, table } from './output.ts';
import { owner } from './owner.ts';

function describe({ profile, sites }: OrbSites): string {
  const hosts = sites.flatMap((site) => site.hosts);
  const rows = hosts.map(({ host, state, workedAt, passwords }) => [
    host,
    STATE_LABELS[state],
    [
      workedAt && `last worked ${workedAt.slice(0, 16).replace('T', ' ')} UTC`,
      passwords && count(passwords, 'password'),
    ]
      .filter(Boolean)
      .join(', '),
  ]);
  const summary = `${profile} is signed in to ${count(sites.filter(({ signedIn }) => signedIn).length, 'site')}.`;
  const note = hosts.some(({ state }) => state === 'tab_only') ? `One tab only: ${TAB_ONLY_NOTE}` : '';
  return [summary, table(rows), note].filter(Boolean).join('\n');
}

export function sites(program: Command): void {
  program
    .command('sites')
    .description("list a profile's hosts, and the state of each one's sign-in")
    .argument('[name]', "needs a user token; in an orb, leave it out for that orb's profile")
    .action(async (name: string | undefined, _options: unknown, command: Command) => {
      const listed = name ? { profile: name, sites: await (await owner()).listSites(name) } : await orbSites();
      print(command, { sites: listed.sites }, describe(listed));
    });
}
