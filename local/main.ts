import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as z from 'zod';
import { Client } from '../shared/client/index.ts';
import { type RunningServer, runJson, startServer } from './child.ts';
import { giveNewThreadsOrbs } from './new-threads.ts';
import { LocalOrbs } from './orbs.ts';

// `npm start`: a server and two orbs on one profile, through the same commands that a user would run.

const USER = 'owner';
const PROFILE = 'Work';
const ORBS = ['Orb A', 'Orb B'];

const folder = resolve(process.env.AMP_PROFILE_LOCAL_DIR || '.local');
const serverEnv = {
  AMP_PROFILE_DATA_DIR: join(folder, 'data'),
  AMP_PROFILE_KEY_FILE: join(folder, 'master.key'),
  ...process.env,
};

/** A token is shown once, so it is kept beside the data that it opens. */
async function userToken(): Promise<string> {
  const path = `${serverEnv.AMP_PROFILE_DATA_DIR}.token`;
  if (!existsSync(path)) {
    const { token } = z
      .object({ token: z.string() })
      .parse(await runJson('amp-profile-server', ['user', 'add', USER], serverEnv));
    writeFileSync(path, token, { mode: 0o600 });
  }
  return readFileSync(path, 'utf8');
}

async function startOrbs(client: Client, orbs: LocalOrbs): Promise<string[]> {
  const [first] = await client.listProfiles();
  const profile = first ?? (await client.createProfile({ name: PROFILE, allowAgent: true }));
  const threads = [];
  for (const title of ORBS) {
    const [known] = await client.listThreads({ externalId: title });
    threads.push(known ?? (await client.createThread({ title, externalId: title, profile: profile.id })));
  }
  const others = (await client.listThreads()).filter(({ id, externalId }) => !externalId && orbs.hasRun(id));
  return Promise.all(
    [...threads, ...others].map(async ({ id, externalId }) => {
      const { cdpUrl, home } = await orbs.start(id);
      return `${externalId ?? 'Orb  '}     ${cdpUrl}   AMP_PROFILE_HOME=${home}`;
    }),
  );
}

const stopAsked = new Promise((stop) => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, stop);
});
let server: RunningServer | undefined;
let orbs: LocalOrbs | undefined;
try {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const token = await userToken();
  server = await startServer(serverEnv);
  const client = new Client({ url: server.url, token });
  await runJson('amp-profile', ['login', server.url], { ...process.env, AMP_PROFILE_TOKEN: token });
  orbs = new LocalOrbs(client, join(folder, 'orbs'));
  if (process.platform === 'linux') giveNewThreadsOrbs(server, orbs);
  const lines =
    process.platform === 'linux'
      ? await startOrbs(client, orbs)
      : ['Orbs run on Linux only. To get one, run the amp-profile-orb image: see docs/docker.md.'];
  const link = await client.signInLink();
  console.log(
    [
      `Server    ${server.url}`,
      `Sign in   ${link.url}`,
      ...lines,
      '',
      'The CLI is logged in: try "npx amp-profile list". Ctrl-C stops everything.',
    ].join('\n'),
  );
  await Promise.race([stopAsked, server.ended.then(() => Promise.reject(new Error('The server has ended.')))]);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
} finally {
  await orbs?.stop();
  await server?.stop();
}
