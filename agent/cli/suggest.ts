import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { type Home, homeFrom } from '../config/home.ts';
import { askOrStartAgent } from '../control/detach.ts';
import { describeError, Failure } from '../util/failure.ts';
import { switchTo } from './use.ts';

const RETRY_MS = 2000;

/** A person may take a long time, so a server that restarts meanwhile is waited for. */
async function ask(home: Home, name: string) {
  const { clientOf, establishIdentity } = await import('../config/identity.ts');
  const client = clientOf(await establishIdentity(home, process.env));
  let suggestion = await client.suggestProfile(name);
  process.stderr.write(`Waiting for the thread's owner to approve ${name} at ${client.url}\n`);
  while (suggestion.state === 'pending') {
    suggestion = await client.awaitSuggestion(suggestion.id).catch((error) => {
      if (describeError(error).code !== 'unavailable') throw error;
      return sleep(RETRY_MS, suggestion);
    });
  }
  return suggestion;
}

export function suggest(program: Command): void {
  program
    .command('suggest')
    .description("ask this thread's owner for a new profile, and switch to it if they approve")
    .argument('<name>', '3 to 32 letters, digits and hyphens; the owner may change it')
    .action(async (name: string, _options: unknown, command: Command) => {
      const home = homeFrom(process.env);
      // The agent comes first, since it is what trades an enrol token for this orb's own.
      await askOrStartAgent(home, { command: 'ready' });
      const answer = await ask(home, name);
      if (answer.state === 'declined') {
        throw new Failure(
          `The owner declined the profile ${name}; go on without it, or ask them which to use.`,
          'declined',
        );
      }
      await switchTo(answer.name, {}, command);
    });
}
