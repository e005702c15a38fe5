import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { kindOfToken } from '../../shared/protocol/token-kinds.ts';
import { serviceFrom } from '../config/service.ts';
import { Failure } from '../util/failure.ts';
import { print } from './output.ts';

/** A token is never an argument, where every process could read it. */
async function askForToken(): Promise<string> {
  if (!process.stdin.isTTY) return text(process.stdin);
  const answer = await (await import('@clack/prompts')).password({ message: 'Your user token' });
  return typeof answer === 'string' ? answer : '';
}

export function login(program: Command): void {
  program
    .command('login')
    .description('store a user token, from AMP_PROFILE_TOKEN, standard input or a prompt')
    .argument('[url]', "the server's address (default: AMP_PROFILE_URL)")
    .action(async (address: string | undefined, _options: unknown, command: Command) => {
      const given = serviceFrom({ ...process.env, ...(address && { AMP_PROFILE_URL: address }) });
      if (!given.url) throw new Failure('No server was named; run "amp-profile login <url>".');
      const account = { url: given.url, token: given.token ?? (await askForToken()).trim() };
      if (kindOfToken(account.token) !== 'user') {
        throw new Failure(
          'That is not a user token; "amp-profile-server user add <name>" prints one, which starts with apu_.',
        );
      }
      const [{ clientOf }, { storeLogin }] = await Promise.all([
        import('../config/identity.ts'),
        import('../config/login.ts'),
      ]);
      const me = await clientOf(account).me();
      storeLogin(account);
      print(command, { url: account.url, ...me }, `Logged in to ${account.url}`);
    });
}
