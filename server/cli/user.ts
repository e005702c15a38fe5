import type { Command } from 'commander';
import { UserName } from '../../shared/protocol/accounts.ts';
import { Line } from '../../shared/protocol/text.ts';
import { originOf, signInUrl } from '../config/config.ts';
import { type Output, print, withServices } from './context.ts';

type Labelled = Output & { label?: string };

function labelOf({ label }: Labelled): string | undefined {
  if (Line.optional().safeParse(label).success) return label;
  throw new Error('The label is too long or has control characters; give one short line.');
}

export function userCommand(program: Command): void {
  const user = program.command('user').description('manage users, whether or not the server runs');
  const command = (usage: string, description: string) =>
    user.command(usage).description(description).option('--json', 'print JSON');

  const tokenCommand = (usage: string, description: string) =>
    command(usage, description).option('--label <text>', 'what the token is for');

  tokenCommand('add <name>', 'create a user and print their token').action(async (name: string, options: Labelled) => {
    const fault = UserName.safeParse(name).error?.issues[0]?.message;
    if (fault) throw new Error(fault);
    const added = await withServices(({ users }) => users.add(name, labelOf(options)));
    print(options, added, `Added ${name}. Their token is shown only now:\n${added.token}`);
  });

  tokenCommand('token <name>', 'print a new token for a user').action((name: string, options: Labelled) =>
    withServices(async ({ users, tokens }) => {
      const created = await tokens.create((await users.find(name)).id, { kind: 'user', label: labelOf(options) });
      print(options, created, created.token);
    }),
  );

  command('link <name>', 'print a one-time sign-in link').action((name: string, output: Output) =>
    withServices(async ({ users, tokens, config }) => {
      const { secret, expiresAt } = await tokens.signInLink((await users.find(name)).id);
      const url = signInUrl(originOf(config), secret);
      print(output, { url, expiresAt: new Date(expiresAt) }, url);
    }),
  );

  command('list', 'list the users').action(async (output: Output) => {
    const rows = await withServices(({ store }) => store.tables.users.list());
    const users = rows.map(({ id, name }) => ({ id, name }));
    print(output, { users }, users.map(({ id, name }) => `${id}  ${name}`).join('\n') || 'There are no users.');
  });

  command('remove <name>', 'erase a user with their profiles, and wipe each of their orbs when it is online').action(
    async (name: string, output: Output) => {
      await withServices(({ users }) => users.remove(name));
      print(
        output,
        { removed: name },
        `Removed ${name} and erased their profiles. An orb that is offline keeps its copy until it connects.`,
      );
    },
  );
}
