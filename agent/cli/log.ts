import type { Command } from 'commander';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import { print, table } from './output.ts';
import { owner } from './owner.ts';

const DEEDS: Record<ActivityKind, string> = {
  used: 'used the profile',
  'signed-in': 'signed in to',
  'signed-out': 'signed out of',
  'lost-conflict': 'lost a conflict on',
  'uncoordinated-renewal': 'renewed a token without coordination on',
  forgot: 'forgot',
  imported: 'imported',
};

export function activity(program: Command): void {
  program
    .command('log')
    .description('show which thread used a profile, signed in or out, or lost a conflict')
    .argument('<name>')
    .action(async (name: string, _options: unknown, command: Command) => {
      const entries = await (await owner()).activityLog(name);
      const rows = entries.map(({ at, kind, site, threadId, threadTitle }) => [
        at,
        threadTitle ?? threadId ?? 'You',
        `${DEEDS[kind]} ${site ?? ''}`,
      ]);
      print(command, { entries }, table(rows) || 'Nothing has happened yet.');
    });
}
