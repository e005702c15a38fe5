import { type Command, InvalidArgumentError } from 'commander';
import { OFFLINE_ORB_NOTICE } from '../../shared/client/offline-orbs.ts';
import { describeWriteAccess } from '../../shared/model/write-access.ts';
import { confirmed, print, table } from './output.ts';
import { owner } from './owner.ts';

const SECONDS: Record<string, number> = { '': 1, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

function secondsOf(text: string): number {
  const [, amount, unit = ''] = /^(\d+)([smhdw]?)$/.exec(text) ?? [];
  const isDate = /^\d{4}-\d\d-\d\d/.test(text);
  const seconds = isDate ? Math.ceil((Date.parse(text) - Date.now()) / 1000) : Number(amount) * (SECONDS[unit] ?? 0);
  if (seconds > 0) return seconds;
  throw new InvalidArgumentError('Give a length of time such as 90m, 12h or 30d, or a date in the future.');
}

interface CreateOptions {
  profile?: string;
  readOnly?: boolean;
  renew?: boolean;
  expires?: number;
  label?: string;
}

export function token(program: Command): void {
  const tokens = program.command('token').description("manage the enrol tokens that go into a host's or CI's secrets");

  tokens
    .command('create')
    .description('make an enrol token, which can only make threads on profiles with Allow Agent to Select')
    .option('--profile <name>', 'limit it to one profile')
    .option('--read-only', 'make all of its threads read-only')
    .option('--renew', 'make them read-only, but let them hand back the tokens that sites renew')
    .option('--expires <when>', 'such as 12h, 30d or 2030-01-31', secondsOf)
    .option('--label <text>', 'what it is for')
    .action(async ({ expires, ...terms }: CreateOptions, command: Command) => {
      const created = await (await owner()).createToken({ ...terms, expiresInSeconds: expires });
      print(command, created, created.token);
    });

  tokens
    .command('list')
    .description('list your tokens and browser sessions')
    .action(async (_options: unknown, command: Command) => {
      const client = await owner();
      const [all, profiles] = await Promise.all([client.listTokens(), client.listProfiles()]);
      const rows = all.map(({ id, kind, label, profileId, readOnly, renew, expiresAt }) => {
        const only = profileId && `only ${profiles.find((profile) => profile.id === profileId)?.name ?? profileId}`;
        const terms = [only, describeWriteAccess({ readOnly, renew }), expiresAt && `until ${expiresAt}`];
        return [id, kind, label ?? '', terms.filter(Boolean).join(', ')];
      });
      print(command, { tokens: all }, table(rows));
    });

  tokens
    .command('revoke')
    .description('revoke a token, which wipes the orbs of the threads that it made when they are online')
    .argument('<id>', 'as "token list" shows it')
    .option('-y, --yes', 'do not ask')
    .action(async (id: string, options: { yes?: boolean }, command: Command) => {
      if (
        !(await confirmed(
          `Revoke ${id}, and wipe the orbs of the threads that it made? ${OFFLINE_ORB_NOTICE}`,
          options,
        ))
      )
        return;
      await (await owner()).revokeToken(id);
      print(command, { revoked: id }, `Revoked ${id}. ${OFFLINE_ORB_NOTICE}`);
    });
}
