import type { Command } from 'commander';
import type { CheckResult } from '../control/requests.ts';
import { checkSignIn } from '../control/sign-ins.ts';
import { print } from './output.ts';

function describe({ host, isLoginPage, status }: CheckResult): string {
  if (isLoginPage) return `${host} shows a login page; ask the owner to sign in with "amp-profile ask <url>".`;
  return `${host} shows no login page${status >= 400 ? `, but answered with status ${status}` : ''}.`;
}

export function check(program: Command): void {
  program
    .command('check')
    .description('open an address unseen, record the state of its sign-in, and fail if it ends on a login page')
    .argument('<url>', 'a page that needs a sign-in')
    .action(async (url: string, _options: unknown, command: Command) => {
      const result = await checkSignIn(url);
      print(command, result, describe(result));
      if (result.isLoginPage) process.exitCode = 1;
    });
}
