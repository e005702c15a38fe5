import { spawn } from 'node:child_process';
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { KIND_LIMITS } from '../../shared/merge/save-limits.ts';
import { unitKey } from '../../shared/merge/units.ts';
import { MAX_PROFILE_SIZE, MAX_SITE_SIZE, MAX_SITES } from '../../shared/model/limits.ts';
import { startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { bookmark, password, siteData } from '../support/units.ts';
import { cookie, entry, orbOn } from '../support/wire-orb.ts';
import { sampleInTurns } from './crossing.ts';
import { median, report, residentMegabytes, time, withCleanUp } from './measure.ts';
import { makeSites } from './profiles.ts';

const CAPS = { NODE_OPTIONS: '--max-old-space-size=256', AMP_PROFILE_REQUESTS_PER_MINUTE: '1000000' };
const CHUNK = createHash('sha256').update('chunk').digest('hex');
const some = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const text = (length) => randomBytes(length).toString('base64url').slice(0, length);

async function importAll(client, name, items, atOnce) {
  for (let at = 0; at < items.length; at += atOnce)
    await client.importBatch(name, { items: items.slice(at, at + atOnce), passwords: [] });
}

/** Commits units until the limit refuses one. */
const saveUntilFull = (make, atOnce) => async (_client, api) => {
  await api.putChunk(CHUNK, Buffer.from('chunk'));
  for (let at = 0; ; at += atOnce) {
    const changes = some(atOnce, (index) => make(at + index)).map((content) => ({
      key: unitKey(content),
      content,
      version: randomUUID(),
      bases: [''],
    }));
    const verdicts = new Set((await api.commit({ changes, lost: [] })).outcomes.map(({ verdict }) => verdict));
    if (verdicts.has('too_large')) return;
    if (verdicts.size > 1 || !verdicts.has('accepted')) throw new Error(`The server answered ${[...verdicts]}.`);
  }
};

function manifest(site, fileCount) {
  const content = siteData(site, { chunk: CHUNK });
  const [store] = content.buckets[0].stores;
  store.files = some(fileCount, (at) => ({ ...store.files[0], path: `FileSystem/t/00/${at}` }));
  return content;
}

const largeSites = (sites, megabytes) => async (client) => {
  for (let at = 0; at < sites; at++)
    await importAll(
      client,
      'Full',
      some(megabytes * 2, (index) => entry(`site-${at}.test`, `e${index}`, text(2 ** 19 - 500))),
      4,
    );
};

const FULL = {
  [`${MAX_SITES} sites`]: (client) =>
    importAll(client, 'Full', [...makeSites(MAX_SITES, { cookies: () => 3, entries: () => 2 }).values()].flat(), 1000),
  '512 Mi characters in 256 sites': largeSites(MAX_PROFILE_SIZE / 2 ** 21, 2),
  'one site of 64 Mi characters': largeSites(1, MAX_SITE_SIZE / 2 ** 20),
  [`${KIND_LIMITS.passwords.units} passwords`]: saveUntilFull(
    (at) => password(text(400), `https://site-${at % 5000}.test:${1000 + Math.floor(at / 5000)}`),
    1000,
  ),
  [`${KIND_LIMITS.bookmarks.units} bookmarks`]: saveUntilFull(() => bookmark(150), 1000),
  'bookmarks of 2 MiB': saveUntilFull(() => bookmark(2 ** 21), 1),
  '64 MiB of manifests, of 100,000 files each': saveUntilFull((at) => manifest(`site-${at}.test`, 100_000), 1),
};

/** What the owner and a new orb do. A restore's part on the server is every live item and the list of saves. */
const WORK = {
  sites: (client) => client.listSites('Full'),
  restore: async (client, api) => {
    await (await orbOn(client, 'Full')).close();
    await api.units();
  },
  fork: (client) => client.forkProfile('Full', { name: 'Copy' }),
  forget: (client) => client.forgetSite('Full', 'site-0.test'),
};

/** Another user asks without pause, from a process of its own. Returns how to end that and hear of the longest wait. */
async function startBystander(url, token) {
  const script = `let longest = 0, isAsking = true;
    process.on('message', () => { isAsking = false; });
    const ask = async () => (await fetch('${url}/v1/profiles', { headers: { authorization: 'Bearer ' + process.env.TOKEN } })).text();
    await ask();
    process.send(0);
    while (isAsking) { const began = performance.now(); await ask(); longest = Math.max(longest, performance.now() - began); await new Promise((go) => setTimeout(go, 5)); }
    process.send(longest, () => process.exit());`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
    env: { TOKEN: token },
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  await once(child, 'message');
  return async () => child.send('stop') && (await once(child, 'message'))[0];
}

for (const [what, fill] of Object.entries(FULL).filter(([what]) => what.includes(process.env.LIMIT ?? ''))) {
  await withCleanUp(async (closing) => {
    const server = closing(await startServer(CAPS));
    const [{ client }, other] = [await server.addUser(), await server.addUser()];
    const profile = await client.createProfile({ name: 'Full', allowAgent: true });
    const { orbToken } = await client.createThread({ profile: 'Full' });
    const api = new SaveApi({ server: { url: server.url, token: orbToken }, profileId: profile.id });
    await fill(client, api);
    for (const [name, work] of Object.entries(WORK)) {
      // Each starts with nothing cached, and has its own peak.
      await server.restart();
      const longestWait = await startBystander(server.url, other.token);
      const ms = await time(() => work(client, api));
      report(`${what}, ${name} (${Math.round(ms)} ms): another user's longest wait`, await longestWait(), 'ms', {
        atMost: 200,
      });
      report(`${what}, ${name}: the server's peak`, residentMegabytes(server.process.pid, 'VmHWM'), 'MB', {
        atMost: 300,
      });
    }
  });
}

if ('expired'.includes(process.env.LIMIT ?? '')) {
  await withCleanUp(async (closing) => {
    const server = closing(await startServer(CAPS));
    const { client } = await server.addUser();
    const live = [...makeSites(200).values()].flat();
    const expires = Date.now() / 1000 + 45;
    const ageing = some(MAX_SITES - 200, (at) =>
      some(5, (index) => cookie(`old-${at}.test`, `c${index}`, text(100), { expires })),
    ).flat();
    for (const [name, items] of [
      ['Fresh', live],
      ['Aged', [...live, ...ageing]],
    ]) {
      await client.createProfile({ name, allowAgent: true });
      await importAll(client, name, items, 1000);
    }
    const orb = closing(await startOrb(client, {}));
    await sleep(expires * 1000 - Date.now());
    const use = (name) => () => orb.run('none').then(() => time(() => orb.run('use', name)));
    const first = await use('Aged')();
    const { fresh, aged } = await sampleInTurns({ fresh: use('Fresh'), aged: use('Aged') }, 9, 0);
    const against = { what: 'without them', value: median(fresh) };
    report('use with 19,800 sites whose cookies have just expired', first, 'ms', { against });
    report('use with 19,800 sites of expired cookies, median', median(aged), 'ms', { against, atMost: 1.2 });
    const { tooLarge } = await closing(await orbOn(client, 'Aged')).signIn('new.test');
    report('Items of a new sign-in that it refuses', tooLarge.length, 'items', { atMost: 0 });
  });
}
