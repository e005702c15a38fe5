import type { Command } from 'commander';
import { describeWriteAccess } from '../../shared/model/write-access.ts';
import { homeFrom } from '../config/home.ts';
import { askAgent } from '../control/client.ts';
import type { Status } from '../control/status.ts';
import { count, print, table } from './output.ts';

export function describeStatus(status: Status): string {
  const { lastSave } = status.saves;
  const terms = describeWriteAccess(status);
  const rows = [
    ['Profile', `${status.profile ?? 'none'}${terms ? ` (${terms})` : ''}`],
    ['Chrome', status.ready ? `ready at ${status.cdpUrl}` : 'not ready'],
    ['Server', status.connected ? 'connected' : 'not connected'],
    ['Pending', count(status.pending, 'change')],
    ['Saved', lastSave ? `${lastSave.at}, ${(lastSave.size / 1e6).toFixed(1)} MB of site data` : 'nothing yet'],
  ];
  return [table(rows), ...status.problems].join('\n');
}

export function status(program: Command): void {
  program
    .command('status')
    .description("show this orb's profile, Chrome and connection")
    .action(async (_options: unknown, command: Command) => {
      const home = homeFrom(process.env);
      const current =
        (await askAgent(home, { command: 'status' })) ??
        (await import('../control/stored-status.ts')).storedStatus(home);
      print(command, current, describeStatus(current));
    });
}
