import type { Command } from 'commander';
import { describeWriteAccess } from '../../shared/model/write-access.ts';
import type { Thread } from '../../shared/protocol/threads.ts';
import { print, table } from './output.ts';
import { owner } from './owner.ts';

function stateOf({ archived, online, ready, clearing, mayHold }: Thread): string {
  const state = archived ? 'archived' : online ? (ready ? 'ready' : 'starting') : 'offline';
  const held = mayHold.map(({ name }) => name ?? 'a deleted profile').join(', ');
  return clearing ? `${state}, may still hold ${held}` : state;
}

export function threads(program: Command): void {
  program
    .command('threads')
    .description("list your threads, their profiles and their orbs' states")
    .action(async (_options: unknown, command: Command) => {
      const all = await (await owner()).listThreads();
      const rows = all.map((thread) => [
        thread.id,
        thread.title ?? 'Untitled thread',
        [thread.profile ?? 'no profile', thread.profile && describeWriteAccess(thread)].filter(Boolean).join(', '),
        stateOf(thread),
      ]);
      print(
        command,
        { threads: all },
        table(rows) || 'You have no threads; an orb makes one when it starts with an enrol token.',
      );
    });
}
