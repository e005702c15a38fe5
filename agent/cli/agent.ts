import { type Command, Option } from 'commander';
import { assertLinux, homeFrom } from '../config/home.ts';
import { serviceFrom } from '../config/service.ts';
import { asTitle } from '../config/title.ts';
import { askOrStartAgent } from '../control/detach.ts';
import { print } from './output.ts';
import { describeStatus } from './status.ts';

/** By default V8 lets garbage grow to several times what the agent really holds. */
const SMALL_HEAP = '--semi-space-growth-factor=1 --heap-growing-percent=20';

export function agent(program: Command): void {
  program
    .command('agent')
    .description("run this orb's agent and its Chrome")
    .option('--detach', 'run in the background, and return once Chrome is ready')
    .option('--title <text>', "the thread's title; a new thread is named after the repository or the machine")
    .addOption(new Option('--await-command').hideHelp())
    .action(async (options: { detach?: boolean; awaitCommand?: boolean; title?: string }, command: Command) => {
      const title = asTitle(options.title ?? '');
      if (options.detach) {
        const status = await askOrStartAgent(homeFrom(process.env), {
          command: 'ready',
          service: serviceFrom(process.env),
          title,
        });
        return print(command, status, describeStatus(status));
      }
      assertLinux();
      (await import('node:v8')).setFlagsFromString(SMALL_HEAP);
      const { runDaemon } = await import('../orb/daemon.ts');
      // Open control connections would keep the process alive; their end tells `stop` that it is over.
      await runDaemon({ awaitsCommand: !!options.awaitCommand, title }).finally(() =>
        setImmediate(() => process.exit()),
      );
    });
}
