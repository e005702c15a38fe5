import type { Command } from 'commander';
import { homeFrom } from '../config/home.ts';
import { askAgent } from '../control/client.ts';
import { Failure } from '../util/failure.ts';
import { print } from './output.ts';
import { withProgress } from './progress.ts';

export function save(program: Command): void {
  program
    .command('save')
    .description('save site data, passwords and bookmarks now')
    .action(async (_options: unknown, command: Command) => {
      const status = await withProgress((show) => askAgent(homeFrom(process.env), { command: 'save' }, show));
      if (!status) throw new Failure('The agent is not running; start it with "amp-profile agent --detach".');
      const saved = status.readOnly
        ? `${status.profile} is read-only here, so nothing was saved.`
        : `Saved ${status.profile}.`;
      print(command, status, [status.profile ? saved : 'There is no profile to save.', ...status.problems].join('\n'));
    });
}
