import type { Command } from 'commander';
import { describeWriteAccess } from '../../shared/model/write-access.ts';
import { homeFrom } from '../config/home.ts';
import { serviceFrom } from '../config/service.ts';
import { askOrStartAgent } from '../control/detach.ts';
import { print } from './output.ts';
import { withProgress } from './progress.ts';
import { READ_ONLY_HELP, RENEW_HELP } from './read-only.ts';

export const DISCARD_HELP = 'give up what the profile in use has not saved';

export async function switchTo(
  profile: string | null,
  options: { readOnly?: boolean; renew?: boolean; discard?: boolean },
  command: Command,
): Promise<void> {
  const service = serviceFrom(process.env);
  const status = await withProgress((show) =>
    askOrStartAgent(homeFrom(process.env), { command: 'choose', profile, ...options, service }, show),
  );
  const using = status.profile
    ? [status.profile, describeWriteAccess(status)].filter(Boolean).join(', ')
    : 'no profile';
  print(command, status, [`Using ${using}. Chrome is at ${status.cdpUrl}`, ...status.problems].join('\n'));
}

export function use(program: Command): void {
  program
    .command('use')
    .description("start this orb's Chrome with a profile")
    .argument('<name>', "a profile's name or ID")
    .option('--read-only', READ_ONLY_HELP)
    .option('--renew', RENEW_HELP)
    .option('--discard', DISCARD_HELP)
    .action(switchTo);
}
