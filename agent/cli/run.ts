import { spawn } from 'node:child_process';
import { basename } from 'node:path';
import type { Command } from 'commander';
import type { Client } from '../../shared/client/client.ts';
import { isWithin } from '../../shared/model/scope.ts';
import { asTitle, placeName } from '../config/title.ts';
import { Failure, messageOf } from '../util/failure.ts';
import { toolVariables } from './env.ts';
import { sitesOption } from './import.ts';
import { plain } from './output.ts';
import { owner } from './owner.ts';
import { READ_ONLY_HELP, RENEW_HELP } from './read-only.ts';

interface Options {
  profile: string;
  readOnly?: boolean;
  renew?: boolean;
  requireSite?: string[];
  title?: string;
}

const [CANNOT_RUN, NOT_FOUND] = [126, 127];

/** For an unknown profile, creating the thread gives the error. */
async function assertSignedIn(client: Client, wanted: string, sites: string[]): Promise<void> {
  const { NamedHost } = await import('../../shared/model/named-host.ts');
  const profile = (await client.listProfiles()).find(
    ({ id, name }) => id === wanted || name.toLowerCase() === wanted.toLowerCase(),
  );
  const missing = sites
    .map((site) => new NamedHost(site))
    .flatMap((named) => (profile && !named.isSignedIn(profile) ? named.host : []));
  if (missing.length === 0) return;
  const hasExpired = (name: string) => profile?.expiredHosts.some((host) => isWithin(host, name));
  const hosts = missing.map((name) => (hasExpired(name) ? `${name} (expired)` : name));
  throw new Failure(
    `${profile?.name} is not signed in to ${hosts.join(', ')}; sign in with "amp-profile open ${profile?.name}".`,
  );
}

async function runWithOrb(
  [program = '', ...args]: string[],
  { profile, readOnly, renew, requireSite, title: given }: Options,
): Promise<number> {
  const [client, { statusOfSignal, tell, withOrb }] = await Promise.all([owner(), import('./with-orb.ts')]);
  if (requireSite) await assertSignedIn(client, profile, requireSite);
  const title = asTitle(given ?? '') || asTitle(`${placeName()}: ${basename(program)}`);
  return withOrb(client, { profile, readOnly, renew, title }, ({ orb, status, onSignal }) => {
    const env = {
      ...orb.env,
      ...toolVariables(status.cdpUrl),
      AGENT_BROWSER_SESSION: basename(orb.home.root),
      // Otherwise agent-browser's daemon keeps running after Chrome has ended.
      AGENT_BROWSER_IDLE_TIMEOUT_MS: process.env.AGENT_BROWSER_IDLE_TIMEOUT_MS ?? '600000',
      AMP_PROFILE_STORAGE_STATE: orb.writeStorageState(),
    };
    const child = spawn(program, args, { env, stdio: 'inherit' });
    onSignal((signal) => child.kill(signal));
    return new Promise((resolve) => {
      child.on('exit', (code, signal) => resolve(signal ? statusOfSignal(signal) : (code ?? 1)));
      child.on('error', ({ code }: NodeJS.ErrnoException) => {
        tell(`${program} cannot be run (${code}); check its name and PATH.`);
        resolve(code === 'ENOENT' ? NOT_FOUND : CANNOT_RUN);
      });
    });
  });
}

export function run(program: Command): void {
  program
    .command('run')
    .description('run a command with a Chrome of its own that has a profile')
    .usage('--profile <name> [options] -- <command...>')
    .argument('<command...>')
    .requiredOption('--profile <name>', "a profile's name or ID")
    .option('--title <text>', "the thread's title; the default names the repository or the machine, and the program")
    .option('--read-only', READ_ONLY_HELP)
    .option('--renew', RENEW_HELP)
    .option('--require-site <site>', 'fail at once unless it is signed in there; repeat it for more', sitesOption)
    .action(async (words: string[], options: Options) => {
      // Standard output is the command's, even under --json.
      process.exitCode = await runWithOrb(words, options).catch((error) => {
        process.stderr.write(`${plain(messageOf(error))}\n`);
        return 1;
      });
    });
}
