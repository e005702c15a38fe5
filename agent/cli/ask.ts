import { type Command, InvalidArgumentError } from 'commander';
import { OUTCOME_SENTENCES, outcomeOf, requestSignIn } from '../control/ask.ts';
import { print } from './output.ts';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000 };
const DEFAULT_MS = 15 * 60_000;
/** A request lapses after a day. */
const MAX_MS = 86_400_000;

function parseTime(text: string): number {
  const [, amount, unit] = /^(\d+(?:\.\d+)?) ?(ms|s|m|min|h)?$/i.exec(text.trim()) ?? [];
  if (!amount) throw new InvalidArgumentError('Give a time such as 90s, 10m or 2h.');
  return Math.min(MAX_MS, Number(amount) * (UNIT_MS[unit?.toLowerCase() ?? 's'] ?? 0));
}

export function ask(program: Command): void {
  program
    .command('ask')
    .description("ask this thread's owner to sign in to a site, and wait until they have")
    .argument('<url>', 'the page that needs the sign-in')
    .option('--reason <text>', 'why, for the owner')
    .option('--timeout <time>', 'how long to wait, such as 90s or 2h (default: 15m)', parseTime)
    .option('--no-wait', 'return once the owner has been asked')
    .action(async (url: string, options: { reason?: string; timeout?: number; wait: boolean }, command: Command) => {
      const asked = await requestSignIn(url, options.reason);
      const { id, link } = asked;
      process.stderr.write(`The owner can sign in at ${link}\n`);
      if (!options.wait && asked.state === 'open')
        return print(command, { outcome: 'open', id, link }, 'The owner has been asked.');
      const outcome = await outcomeOf(asked, url, options.timeout ?? DEFAULT_MS);
      print(command, { outcome }, OUTCOME_SENTENCES[outcome]);
      if (outcome === 'declined' || outcome === 'timeout') process.exitCode = 1;
      // The wait for the agent's reply would keep the process alive.
      if (outcome === 'timeout') process.stdout.write('', () => process.exit());
    });
}
