import type { Command } from 'commander';
import { offlineNote } from '../../shared/client/offline-orbs.ts';
import { print } from './output.ts';
import { owner } from './owner.ts';

export function signOut(program: Command): void {
  program
    .command('sign-out')
    .description('sign a profile out of one host, in each orb when that is online')
    .argument('<name>')
    .argument('<host>', 'a host, which includes those below it, or an address on it')
    .action(async (name: string, typed: string, _options: unknown, command: Command) => {
      const { NamedHost, describeSharedDomains } = await import('../../shared/model/named-host.ts');
      const { host } = new NamedHost(typed);
      const client = await owner();
      const sharedDomains = await client.signOutSite(name, host);
      const offline = offlineNote(await client.listThreads(), name);
      print(
        command,
        { signedOut: host, sharedDomains },
        `Signed ${name} out of ${host}.${offline} ${describeSharedDomains(sharedDomains)}`.trim(),
      );
    });
}
