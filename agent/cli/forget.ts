import type { Command } from 'commander';
import { offlineNote } from '../../shared/client/offline-orbs.ts';
import { confirmed, print } from './output.ts';
import { owner } from './owner.ts';

export function forget(program: Command): void {
  program
    .command('forget')
    .description('erase all that a profile holds of one host')
    .argument('<name>')
    .argument('<host>', 'a host, which includes those below it, or an address on it')
    .option('-y, --yes', 'do not ask')
    .action(async (name: string, typed: string, options: { yes?: boolean }, command: Command) => {
      const { NamedHost, describeSharedDomains } = await import('../../shared/model/named-host.ts');
      const { host, site, isWholeSite } = new NamedHost(typed);
      const wider = isWholeSite
        ? ''
        : `Site data and permissions are saved for all of ${site} together, so on its other hosts each orb loses what it has not saved yet, and what it adds until its Chrome restarts.`;
      if (!(await confirmed(`${wider} Erase all that ${name} holds of ${host}?`.trim(), options))) return;
      const client = await owner();
      const sharedDomains = await client.forgetSite(name, host);
      const offline = offlineNote(await client.listThreads(), name);
      const notes = `${wider} ${describeSharedDomains(sharedDomains)}`.trim();
      print(
        command,
        { forgotten: host, sharedDomains, ...(!isWholeSite && { unsavedDataLostOn: site }) },
        `${name} has forgotten ${host}. An online orb's Chrome is signed out, but keeps the site's data and passwords, and saves no more of its data, until it restarts.${offline} ${notes}`.trim(),
      );
    });
}
