import type { Command } from 'commander';
import { count, print, table } from './output.ts';

const SITES_SHOWN = 5;

const firstOf = (names: readonly string[]) =>
  names.slice(0, SITES_SHOWN).join(', ') + (names.length > SITES_SHOWN ? ', …' : '');

function describeSites(sites: readonly string[]): string {
  if (sites.length === 0) return 'not signed in anywhere';
  return `signed in to ${count(sites.length, 'site')}: ${firstOf(sites)}`;
}

export function list(program: Command): void {
  program
    .command('list')
    .description('list the profiles that can be chosen here, and where they are signed in')
    .action(async (_options: unknown, command: Command) => {
      const profiles = await (await import('../config/login.ts')).orbOrUserClient().listProfiles();
      const none =
        'There is no profile to choose; its owner can make one with "amp-profile create <name> --allow-agent".';
      print(
        command,
        { profiles },
        table(
          profiles.map(({ name, signedInSites, expiredHosts }) => [
            name,
            describeSites(signedInSites) + (expiredHosts.length > 0 ? `; expired: ${firstOf(expiredHosts)}` : ''),
          ]),
        ) || none,
      );
    });
}
