import type { Command } from 'commander';
import { OFFLINE_ORB_NOTICE, offlineNote } from '../../shared/client/offline-orbs.ts';
import { confirmed, print } from './output.ts';
import { owner } from './owner.ts';

export function remove(program: Command): void {
  program
    .command('delete')
    .description('erase a profile on the server, and in each of its orbs when that is online')
    .argument('<name>')
    .option('-y, --yes', 'do not ask')
    .action(async (name: string, options: { yes?: boolean }, command: Command) => {
      if (
        !(await confirmed(
          `Erase ${name}, with all its sign-ins, passwords and site data? ${OFFLINE_ORB_NOTICE}`,
          options,
        ))
      )
        return;
      const client = await owner();
      const threads = await client.listThreads();
      await client.deleteProfile(name);
      print(command, { deleted: name }, `Deleted ${name}.${offlineNote(threads, name)}`);
    });
}
