import type { Command } from 'commander';
import { DISCARD_HELP, switchTo } from './use.ts';

export function none(program: Command): void {
  program
    .command('none')
    .description('remove the profile from this orb, and start a clean Chrome')
    .option('--discard', DISCARD_HELP)
    .action((options: { discard?: boolean }, command: Command) => switchTo(null, options, command));
}
