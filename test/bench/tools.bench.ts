import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { COMMAND, startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { timeBareStart } from './bare-chrome.ts';
import { sampleInTurns } from './crossing.ts';
import { median, report, time, withCleanUp } from './measure.ts';
import { makeProfile, makeSites, storageStateOf } from './profiles.ts';

/** Each site has 10 cookies, and 67 KB of local storage in 10 entries. */
function stateFile(folder, sites) {
  const state = storageStateOf(makeSites(sites));
  for (const entry of state.origins.flatMap(({ localStorage }) => localStorage))
    entry.value = randomBytes(5000).toString('base64');
  writeFileSync(join(folder, 'state.json'), JSON.stringify(state));
  return join(folder, 'state.json');
}

await withCleanUp(async (closing) => {
  const { client, token } = await closing(await startServer()).addUser();
  await makeProfile(client, 'Work', makeSites(20));
  const orb = closing(await startOrb(client, { profile: 'Work' }));
  const node = (args, env = orb.env) =>
    time(() => execFileSync(process.execPath, args, { env, stdio: ['ignore', 'ignore', 'inherit'] }));
  const asUser = (...args) => node([COMMAND, ...args], { ...orb.env, AMP_PROFILE_TOKEN: token });

  const starts = await sampleInTurns(
    {
      bare: () => node(['-e', '']),
      '--help': () => node([COMMAND, '--help']),
      status: () => node([COMMAND, 'status']),
      sites: () => node([COMMAND, 'sites']),
    },
    21,
    3,
  );
  for (const command of ['--help', 'status']) {
    report(command, median(starts[command]), 'ms', {
      against: { what: 'bare node', value: median(starts.bare) },
      atMost: 2,
    });
  }
  report('sites in an orb', median(starts.sites), 'ms', {
    against: { what: 'status', value: median(starts.status) },
    atMost: 2,
  });
  await orb.run('stop');

  const runs = await sampleInTurns(
    { bare: timeBareStart, run: () => asUser('run', '--profile', 'Work', '--', 'true') },
    5,
    1,
  );
  report('run -- true, 20 sites', median(runs.run), 'ms', {
    against: { what: 'a bare Chrome start', value: median(runs.bare) },
    atMost: 5,
  });

  const transfer = async (sites) => {
    const { name } = await client.createProfile({ name: `Sites-${sites}` });
    const file = stateFile(orb.folder, sites);
    return { import: await asUser('import', name, file), export: await asUser('export', name, '--out', file) };
  };
  const [small, large] = [await transfer(300), await transfer(3000)];
  for (const way of ['import', 'export']) {
    report(`${way}, 3,000 cookies and 20 MB`, small[way], 'ms', { atMost: 2000 });
    report(`${way}, ten times that`, large[way], 'ms', {
      against: { what: 'the smaller one', value: small[way] },
      atMost: 10,
    });
  }
});
