#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { describeError } from '../util/failure.ts';
import { agent } from './agent.ts';
import { ask } from './ask.ts';
import { check } from './check.ts';
import { create } from './create.ts';
import { remove } from './delete.ts';
import { doctor } from './doctor.ts';
import { env } from './env.ts';
import { exportFile } from './export.ts';
import { forget } from './forget.ts';
import { fork } from './fork.ts';
import { importFile } from './import.ts';
import { init } from './init.ts';
import { list } from './list.ts';
import { activity } from './log.ts';
import { login } from './login.ts';
import { mcp } from './mcp.ts';
import { none } from './none.ts';
import { open } from './open.ts';
import { printError } from './output.ts';
import { rename } from './rename.ts';
import { run } from './run.ts';
import { save } from './save.ts';
import { set } from './set.ts';
import { shim } from './shim.ts';
import { signOut } from './sign-out.ts';
import { sites } from './sites.ts';
import { status } from './status.ts';
import { stop } from './stop.ts';
import { suggest } from './suggest.ts';
import { threads } from './threads.ts';
import { token } from './token.ts';
import { use } from './use.ts';

/** Each of these files imports its heavy modules only when it runs, so that every other command starts fast. */
const GROUPS = {
  'In an orb:': [use, none, list, status, check, ask, save, suggest, mcp, agent, stop, env, shim, doctor],
  'With a user token:': [login, create, rename, set, remove, fork, sites, signOut, forget, activity, threads, token],
  'With your tools:': [open, importFile, exportFile, run, init],
};

const program = new Command('amp-profile')
  .description("Sign in once, and every orb's Chrome is signed in.")
  .option('--json', 'print JSON')
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();
for (const [heading, commands] of Object.entries(GROUPS)) {
  program.commandsGroup(heading);
  for (const add of commands) add(program);
}

// A reader such as `head` may leave early.
process.stdout.on('error', () => process.exit());
try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) printError(program, describeError(error));
  process.exitCode = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : 2) : 1;
}
