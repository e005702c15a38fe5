import { randomBytes } from 'node:crypto';
import {
  copyFileSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { MIGRATIONS } from '../../server/store/schema/migrations.ts';
import { hasSaved, saveSite } from '../support/saved.ts';
import { freePort, TestServer } from '../support/server.ts';
import { cookie, entry, orbOn, WireOrb } from '../support/wire-orb.ts';
import { writeUntilCutOff } from './load.ts';

async function newServer(env = {}) {
  const server = new TestServer(await freePort(), env);
  onTestFinished(() => server.close());
  return server;
}

/** A running server with a sign-in and a save in the profile Work. */
async function filled(wrapper = []) {
  const server = await (await newServer()).start(wrapper);
  const user = await server.addUser();
  const profile = await user.client.createProfile({ name: 'Work' });
  const orb = await orbOn(user.client, 'Work');
  await orb.signIn('hidden-site.test', 'hidden-value');
  await saveSite(server.url, orb, 'hidden-site.test', 'hidden-chunk');
  const expectWhole = async (on = server) => {
    const again = Object.assign(await WireOrb.connect(on.url, orb.token), { token: orb.token });
    expect(again.values('hidden-site.test')).toEqual({ sid: 'hidden-value' });
    expect(await hasSaved(on.url, again, 'hidden-chunk')).toBe(true);
  };
  return {
    server,
    ...user,
    profile,
    orb,
    expectWhole,
    keyFile: server.env.AMP_PROFILE_KEY_FILE,
    file: join(server.folder, 'backup'),
  };
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());
const bytesIn = (folder) => Buffer.concat(filesIn(folder).map((path) => readFileSync(path)));
const failsWith = async (running, text) =>
  expect(await running).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(new RegExp(`^[^\\n]*${text}[^\\n]*\\.\\n$`)),
  });

function query(server, file, work) {
  const db = new Database(join(server.dataDir, file));
  try {
    return work(db);
  } finally {
    db.close();
  }
}

test('X5: the first start makes a private key and prints a link once, and a stop is clean', async () => {
  const server = await (await newServer()).start();
  await expect.poll(() => server.output).toMatch(new RegExp(`${server.url}/sign-in#apl_`));
  const orb = await orbOn((await server.addUser()).client, null);
  for (const path of [server.env.AMP_PROFILE_KEY_FILE, server.dataDir, ...filesIn(server.dataDir)])
    expect(statSync(path).mode & 0o077).toBe(0);
  expect([await server.stop(), await orb.closed]).toEqual([0, 1001]);
  await (await server.start()).stop();
  expect(server.output.match(/sign-in#/g)).toHaveLength(1);
});

test('D6: a second server, a taken port, a bad setting and a wrong or missing key each get one sentence', async () => {
  const { server, keyFile, expectWhole } = await filled();
  await failsWith(server.command(['serve'], { PORT: `${await freePort()}` }), 'already running');
  await failsWith((await newServer()).command(['serve'], { PORT: `${server.port}` }), 'is taken');
  await failsWith(server.command(['serve'], { PORT: 'eighty' }), 'PORT is not valid');
  await failsWith(
    server.command(['serve'], { AMP_PROFILE_KEY_FILE: join(server.dataDir, 'key') }),
    'inside the data folder',
  );
  await server.kill();
  await failsWith(server.command(['serve'], { AMP_PROFILE_KEY: randomBytes(32).toString('hex') }), 'wrong key');
  renameSync(keyFile, `${keyFile}.away`);
  await failsWith(server.command(['serve']), 'is missing');
  expect(existsSync(keyFile)).toBe(false);
  server.env.AMP_PROFILE_KEY = readFileSync(`${keyFile}.away`, 'utf8');
  await expectWhole(await server.start());
});

test('D1: no acknowledged change is lost to kill -9 under load', async () => {
  const { server, client } = await filled();
  const acknowledged = [];
  for (let round = 1; round <= 3; round++) {
    const writing = Promise.all([1, 2, 3].map(async () => writeUntilCutOff(await orbOn(client, 'Work'), acknowledged)));
    await expect.poll(() => acknowledged.length).toBeGreaterThan(round * 150);
    await server.restart();
    await writing;
  }
  const orb = await orbOn(client, 'Work');
  expect(acknowledged.filter(({ domain, name }) => !orb.sites.has(domain) || !(name in orb.values(domain)))).toEqual(
    [],
  );
});

test('X2: the data folder, a backup, the log and the metrics show no site, value or token', async () => {
  const { server, client, token, orb, file } = await filled();
  server.env.LOG_LEVEL = 'debug';
  await server.restart();
  await client.updateProfile('Work', { neverSync: ['hidden-host.test'] });
  await client.signOutSite('Work', 'hidden-site.test');
  await client.signOutSite('Work', 'hidden-typo.test').catch(() => {});
  await server.command(['backup', file]);
  const metrics = await (await server.client(await server.admin()).send('/metrics')).text();
  expect(metrics).toMatch(/amp_profile_commits_total 1\n/);
  expect(metrics).toContain('amp_profile_failures_total{code="not_found"} 1');
  expect(server.output).toContain('"route":"POST /v1/profiles/:profile/sites/:site/sign-out"');
  const everything =
    bytesIn(server.dataDir).toString('latin1') + readFileSync(file, 'latin1') + metrics + server.output;
  expect(['hidden-', token, orb.token, await server.admin()].filter((secret) => everything.includes(secret))).toEqual(
    [],
  );
});

test('X3: a host that the operator adds is purged at the next start', async () => {
  const { server, client } = await filled();
  server.env.AMP_PROFILE_NEVER_SYNC = 'hidden-site.test';
  await server.restart();
  expect((await orbOn(client, 'Work')).values('hidden-site.test')).toEqual({});
});

test("X4: after a delete, no byte of the profile's wrapped key or data is left in the data folder", async () => {
  const { server, client, profile, orb } = await filled();
  await client.createProfile({ name: 'Kept' });
  const neighbour = await orbOn(client, 'Kept');
  const traces = [];
  const note = () => {
    traces.push(
      query(server, 'keys.db', (db) => db.prepare('select wrapped from keys where id = ?').pluck().get(profile.id)),
    );
    for (const table of ['sites', 'items', 'receipts', 'activity', 'units']) {
      traces.push(
        ...query(server, 'data.db', (db) =>
          db.prepare(`select sealed from ${table} where profileId = ?`).pluck().all(profile.id),
        ),
      );
    }
  };
  for (let round = 0; round < 4; round++) {
    const items = Array.from({ length: 60 }, (_, n) => entry('shop.test', `n${n}`, `${round}`.repeat(1 + n * n)));
    await Promise.all([orb.write(...items), neighbour.write(...items)]);
    note();
  }
  traces.push(bytesIn(join(server.dataDir, 'chunks')));
  const left = () => {
    const folder = bytesIn(server.dataDir);
    return traces.filter((trace) => folder.includes(trace.subarray(0, 16)) || folder.includes(trace.subarray(-16)))
      .length;
  };
  expect(left()).toBeGreaterThan(60);
  await client.deleteProfile('Work');
  expect(left()).toBe(0);
  expect((await orbOn(client, 'Kept')).sites).toEqual(neighbour.sites);
});

test('a backup beside a live server restores into a new folder and over later data, and a bad one changes nothing', async () => {
  const { server, client, keyFile, file, expectWhole } = await filled();
  const writing = writeUntilCutOff(await orbOn(client, 'Work'), []);
  expect((await server.command(['backup', file])).status).toBe(0);
  await client.deleteProfile('Work');
  await failsWith(server.command(['restore', file]), 'already running');
  await server.kill();
  await writing;

  writeFileSync(`${file}.cut`, readFileSync(file).subarray(0, 20_000));
  await failsWith(server.command(['restore', `${file}.cut`]), 'damaged');
  await failsWith(server.command(['restore', file], { AMP_PROFILE_KEY: randomBytes(32).toString('hex') }), 'wrong key');
  const { stdout } = await server.command(['restore', file]);
  expect(stdout).toContain('until the master key is rotated');
  expect(existsSync(/is in (\S+)\.\n/.exec(stdout)[1])).toBe(true);
  await expectWhole(await server.start());

  const elsewhere = await newServer({ AMP_PROFILE_KEY_FILE: keyFile });
  await elsewhere.command(['restore', file]);
  await expectWhole(await elsewhere.start());
});

test('X4: rotate-key locks out earlier backups, and survives being cut off before or after its commit', async () => {
  const { server, keyFile, file, expectWhole } = await filled();
  await server.command(['backup', file]);
  await failsWith(server.command(['rotate-key']), 'already running');
  await server.kill();
  const oldKey = readFileSync(keyFile);

  writeFileSync(`${keyFile}.next`, randomBytes(32).toString('base64'));
  await expectWhole(await server.start());
  await server.kill();
  expect((await server.command(['rotate-key'])).status).toBe(0);
  await failsWith(server.command(['restore', file]), 'wrong key');

  const newKey = readFileSync(keyFile);
  renameSync(keyFile, `${keyFile}.next`);
  writeFileSync(keyFile, oldKey);
  await expectWhole(await server.start());
  expect(readFileSync(keyFile)).toEqual(newKey);
});

test('a full disk refuses the change that hit it, and loses none that was acknowledged', async () => {
  // To the server, a limit on the size of a file is a full disk.
  const { server, client, orb, expectWhole } = await filled(['sh', '-c', 'ulimit -f 4096 && exec "$@"', 'sh']);
  await expect(orb.write(entry('shop.test', 'large', 'x'.repeat(5 * 2 ** 20)))).rejects.toThrow('disk is full');
  expect((await orbOn(client, 'Work')).sites.has('shop.test')).toBe(false);
  await expectWhole();
  await server.restart();
  await expectWhole();
});

test('a flipped stored byte is named, never served, and goes when its site is forgotten', async () => {
  const { server, client, orb, expectWhole } = await filled();
  await client.forkProfile('Work', { name: 'Other' });
  await orb.write(cookie('shop.test', 'large', 'x'.repeat(1000)));
  await server.stop();
  const sealed = query(server, 'data.db', (db) =>
    db.prepare('select sealed from items order by length(sealed) desc').pluck().get(),
  );
  const bytes = readFileSync(join(server.dataDir, 'data.db'));
  bytes[bytes.indexOf(sealed.subarray(100, 132))] ^= 1;
  writeFileSync(join(server.dataDir, 'data.db'), bytes);
  await server.start();

  await expect(orbOn(client, 'Work')).rejects.toThrow('holds of shop.test is damaged');
  expect((await orbOn(client, 'Other')).values('hidden-site.test')).toEqual({ sid: 'hidden-value' });
  await client.forgetSite('Work', 'shop.test');
  await expectWhole();
  expect(server.output).not.toContain('shop.test');
});

test('an abandoned temporary thread expires, and a lasting one does not', async () => {
  const { server, client } = await filled();
  const [temporary, lasting] = [await client.createThread({ temporary: true }), await client.createThread()];
  await server.restart();
  await client.getThread(temporary.id);
  await server.kill();
  query(server, 'data.db', (db) => db.exec('update threads set offlineSince = offlineSince - 3600000'));
  await server.start();
  await expect(server.client(temporary.orbToken).me()).rejects.toMatchObject({ code: 'token_revoked' });
  await client.getThread(lasting.id);
});

const fixtureOf = (version) => `test/server/formats/${version}`;

// MAKE_FIXTURE=1 stores the current format. Run it once for each new migration, and never for a released one.
test.runIf(process.env.MAKE_FIXTURE)('the current format is stored as a fixture', async () => {
  const { server, client, token, orb, keyFile } = await filled();
  await client.updateProfile('Work', { neverSync: ['bank.test'] });
  await server.stop();
  const folder = fixtureOf(MIGRATIONS.length);
  rmSync(folder, { recursive: true, force: true });
  query(server, 'data.db', (db) => db.exec('pragma journal_mode=delete; pragma page_size=512; vacuum'));
  cpSync(server.dataDir, join(folder, 'data'), { recursive: true, filter: (path) => !path.endsWith('.lock') });
  copyFileSync(keyFile, join(folder, 'master.key'));
  writeFileSync(join(folder, 'tokens.txt'), `${token} ${orb.token}`);
});

test.each(MIGRATIONS.map((_, index) => index + 1))('D6: a data folder of format %i opens whole', async (version) => {
  const server = await newServer();
  cpSync(fixtureOf(version), server.folder, { recursive: true });
  const [token, orbToken] = readFileSync(join(server.folder, 'tokens.txt'), 'utf8').split(' ');
  const client = (await server.start()).client(token);
  expect(await client.listProfiles()).toMatchObject([
    { name: 'Work', neverSync: ['bank.test'], signedInSites: ['hidden-site.test'] },
  ]);
  expect(await client.listThreads()).toMatchObject([{ profile: 'Work', readOnly: false, renew: false }]);
  expect(await client.listRequests()).toEqual([]);
  expect(await client.activityLog('Work')).toMatchObject([{ kind: 'signed-in' }, { kind: 'used' }]);
  const orb = Object.assign(await WireOrb.connect(server.url, orbToken), { token: orbToken });
  expect(orb.values('hidden-site.test')).toEqual({ sid: 'hidden-value' });
  expect(await hasSaved(server.url, orb, 'hidden-chunk')).toBe(true);
  expect((await orb.signIn('hidden-site.test', 'next')).refused).toEqual([]);
});

test('D6: the backup that a migration of format 1 leaves can be restored, and is migrated again', async () => {
  const server = await newServer();
  cpSync(fixtureOf(1), server.folder, { recursive: true });
  const [token] = readFileSync(join(server.folder, 'tokens.txt'), 'utf8').split(' ');
  const client = (await server.start()).client(token);
  await client.createToken({ renew: true });
  await client.signOutSite('Work', 'hidden-site.test');
  await server.stop();
  expect(await server.command(['restore', join(server.dataDir, 'format-1.backup')])).toMatchObject({ status: 0 });
  await server.start();
  expect(await client.listProfiles()).toMatchObject([{ signedInSites: ['hidden-site.test'] }]);
  expect(await client.listTokens()).toMatchObject([{ kind: 'user', renew: false }]);
});
