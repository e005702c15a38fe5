import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import pLimit from 'p-limit';
import { messageOf } from '../../agent/util/failure.ts';
import { shellQuote } from '../../agent/util/shell.ts';
import { Client } from '../../shared/client/index.ts';
import { type RunningServer, startServer } from './child.ts';
import { seed, startKnownOrbs } from './known-threads.ts';
import { giveNewThreadsOrbs } from './new-threads.ts';
import { LocalOrbs } from './orbs.ts';
import { Owner } from './owner.ts';

// `npm start`: a server and two orbs on one profile, through the same commands that a user would run.

const folder = resolve(process.env.AMP_PROFILE_LOCAL_DIR || '.local');
const serverEnv = {
  AMP_PROFILE_DATA_DIR: join(folder, 'data'),
  AMP_PROFILE_KEY_FILE: join(folder, 'master.key'),
  ...process.env,
};
const stopping = new AbortController();
const stopAsked = once(stopping.signal, 'abort');
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort());
/** Orbs are started, replaced and stopped one at a time, so that shutdown misses none. */
const serially = pLimit(1);

async function startOrbs(server: RunningServer, owner: Owner, client: Client, orbs: LocalOrbs): Promise<string[]> {
  if (process.platform !== 'linux')
    return ['Orbs run on Linux only. To get one, run the amp-profile-orb image: see docs/docker.md.'];
  giveNewThreadsOrbs(server, orbs, serially, stopping.signal);
  return serially(async () => {
    await owner.seedOnce(() => seed(client, orbs));
    return startKnownOrbs(client, orbs);
  });
}

function fail(error: unknown): void {
  console.error(messageOf(error));
  process.exitCode = 1;
}

let server: RunningServer | undefined;
let orbs: LocalOrbs | undefined;
try {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const owner = new Owner(serverEnv);
  await owner.addIfMissing();
  server = await startServer(serverEnv);
  const { url } = server;
  const token = await owner.token(url);
  const client = new Client({ url, token });
  const cli = (await owner.logIn(url, token))
    ? 'The CLI is logged in: try "npx amp-profile list".'
    : `The CLI stays logged in to another server. To switch: npx amp-profile login ${url} < ${shellQuote(owner.tokenPath)}`;
  orbs = new LocalOrbs(url, folder);
  const lines = await startOrbs(server, owner, client, orbs);
  const link = await client.signInLink();
  console.log([`Server    ${url}`, `Sign in   ${link.url}`, ...lines, '', cli, 'Ctrl-C stops everything.'].join('\n'));
  await Promise.race([stopAsked, server.ended.then(() => Promise.reject(new Error('The server has ended.')))]);
} catch (error) {
  fail(error);
} finally {
  stopping.abort();
  await serially(async () => orbs?.stop()).catch(fail);
  await server?.stop();
}
