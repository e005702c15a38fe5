import { type Command, Option } from 'commander';
import { askOrStartAgent } from '../control/detach.ts';
import { assertLinux, homeFrom } from '../orb/home.ts';
import { print } from './output.ts';
import { describeStatus } from './status.ts';

export function agent(program: Command): void {
  program
    .command('agent')
    .description("run this orb's agent and its Chrome")
    .option('--detach', 'run in the background, and return once Chrome is ready')
    .addOption(new Option('--await-command').hideHelp())
    .action(async (options: { detach?: boolean; awaitCommand?: boolean }, command: Command) => {
      if (options.detach) {
        const status = await askOrStartAgent(homeFrom(process.env), { command: 'ready' });
        return print(command, status, describeStatus(status));
      }
      assertLinux();
      // The young generation of the heap would otherwise grow to 48 MB, half of what the agent may use in all.
      (await import('node:v8')).setFlagsFromString('--semi-space-growth-factor=1');
      const { runDaemon } = await import('../orb/daemon.ts');
      // Open control connections would keep the process alive; their end tells `stop` that it is over.
      await runDaemon({ awaitsCommand: !!options.awaitCommand }).finally(() => setImmediate(() => process.exit()));
    });
}
