#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { version } from '../../package.json';
import { knownError } from '../util/errors.ts';
import { adminTokenCommand } from './admin-token.ts';
import { backupCommand } from './backup.ts';
import { restoreCommand } from './restore.ts';
import { rotateKeyCommand } from './rotate-key.ts';
import { serveCommand } from './serve.ts';
import { userCommand } from './user.ts';

const WRONG_USAGE = 2;

function messageFor(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const known = knownError(error);
  if (known) return known.message;
  if (!('path' in error && 'code' in error)) return error.message;
  return `${error.path} cannot be used (${error.code}); check the path and its permissions.`;
}

const program = new Command('amp-profile-server')
  .description('The server that keeps browser profiles in sync.')
  .version(version)
  .exitOverride();
for (const add of [serveCommand, userCommand, adminTokenCommand, backupCommand, restoreCommand, rotateKeyCommand])
  add(program);

process.umask(0o077);
try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : WRONG_USAGE);
  console.error(messageFor(error));
  process.exit(1);
}
