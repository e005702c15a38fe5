import type { Command } from 'commander';
import { UserName } from '../../shared/protocol/accounts.ts';
import { originOf, signInUrl } from '../config.ts';
import { type Output, print, withServices } from './context.ts';

export function userCommand(program: Command): void {
  const user = program.command('user').description('manage users, whether or not the server runs');
  const command = (usage: string, description: string) =>
    user.command(usage).description(description).option('--json', 'print JSON');

  command('add <name>', 'create a user and print their token').action(async (name: string, output: Output) => {
    const fault = UserName.safeParse(name).error?.issues[0]?.message;
    if (fault) throw new Error(fault);
    const added = await withServices(({ users }) => users.add(name));
    print(output, added, `Added ${name}. Their token is shown only now:\n${added.token}`);
  });

  command('link <name>', 'print a one-time sign-in link').action((name: string, output: Output) =>
    withServices(async ({ users, tokens, config }) => {
      const { secret, expiresAt } = await tokens.signInLink((await users.find(name)).id);
      const url = signInUrl(originOf(config), secret);
      print(output, { url, expiresAt: new Date(expiresAt) }, url);
    }),
  );

  command('list', 'list the users').action(async (output: Output) => {
    const rows = await withServices(({ store }) => store.records.users.list());
    const users = rows.map(({ id, name }) => ({ id, name }));
    print(output, { users }, users.map(({ id, name }) => `${id}  ${name}`).join('\n') || 'There are no users.');
  });

  command('remove <name>', 'erase a user with their profiles, and wipe their orbs').action(
    async (name: string, output: Output) => {
      await withServices(({ users }) => users.remove(name));
      print(output, { removed: name }, `Removed ${name} and erased their profiles.`);
    },
  );
}
