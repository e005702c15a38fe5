import type { Command } from 'commander';
import { homeFrom } from '../config/home.ts';
import { askAgent } from '../control/client.ts';
import { QUEUE_LOST } from '../control/status.ts';
import { Failure } from '../util/failure.ts';
import { count, print } from './output.ts';
import { withProgress } from './progress.ts';

export function stop(program: Command): void {
  program
    .command('stop')
    .description('save, then stop the agent and its Chrome')
    .action(async (_options: unknown, command: Command) => {
      const home = homeFrom(process.env);
      const status =
        (await withProgress((show) => askAgent(home, { command: 'stop' }, show))) ??
        (await (await import('../control/orphan.ts')).stopOrphan(home));
      if (status.isQueueInMemory) throw new Failure(QUEUE_LOST);
      const waiting =
        status.pending > 0
          ? ` ${count(status.pending, 'change')} will be sent when the agent next reaches the server.`
          : '';
      print(command, status, [`Stopped.${waiting}`, ...(status.saves.failed ? status.problems : [])].join('\n'));
    });
}
