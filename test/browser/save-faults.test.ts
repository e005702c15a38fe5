import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { homeAt } from '../../agent/config/home.ts';
import { askAgent } from '../../agent/control/client.ts';
import { until, workerOf } from '../support/orb.ts';
import { problemsOf, renamed, restart, unitsOf, useSavingFleet, withArguments } from '../support/saving-fleet.ts';
import { countFilled, fill, LEVELDB_ONLY, put, readNumbers, records, writeForever } from '../support/site-data.ts';
import { scratchFolder } from '../support/tools.ts';

const newWorld = useSavingFleet();

/** Yields after each save of a site that writes without pause, with the last number that was written before it. */
async function* busySaves(orb, address, count) {
  const page = await orb.open(address);
  await page.evaluate(writeForever);
  for (let [n, written] = [0, 0]; n < count; n++) {
    written = await until(() => page.evaluate((last) => globalThis.written > last + 1 && globalThis.written, written));
    yield { written, ...(await askAgent(orb.home, { command: 'save' })).saves.lastSave };
  }
}

function expectWhole([left, right, second], { written }) {
  expect(left).toBe(right);
  expect([left, left - 1]).toContain(second);
  expect(second).toBeGreaterThanOrEqual(written);
}

test('S7 50 saves taken while a page writes without pause all open in another Chrome', async () => {
  const world = await newWorld();
  const a = await world.startOrb();
  const units = unitsOf(world, a);
  const saves = [];
  for await (const save of busySaves(a, world.url('busy.test'), 50)) {
    // Each save is kept as a site of its own, so that one Chrome can open them all.
    const { content } = await units.find('busy.test');
    await units.commit(renamed(content, `copy${saves.push(save)}.test`));
  }
  await a.close();
  expect(saves.some(({ pausedMs }) => pausedMs > 0)).toBe(true);

  const reader = await (await world.startOrb()).open('about:blank');
  for (const [index, save] of saves.entries()) {
    await reader.goto(world.url(`copy${index + 1}.test`));
    expectWhole(await reader.evaluate(readNumbers), save);
  }
}, 300_000);

test('S7 the same holds on the LevelDB back end', async () => {
  const world = await newWorld();
  const [a, reader] = await Promise.all([world.startOrb(withArguments(LEVELDB_ONLY)), world.startOrb()]);
  for await (const save of busySaves(a, world.url('busy.test'), 3)) {
    await reader.restartChrome();
    expectWhole(await reader.visit(world.url('busy.test'), readNumbers), save);
  }
  expect((await unitsOf(world, a).find('busy.test')).content.buckets[0].stores).toMatchObject([{ format: 'leveldb' }]);
});

test('S7 Chrome goes on although the process that paused it is killed', async () => {
  const stand = spawn('sleep', ['600'], { detached: true });
  onTestFinished(() => void stand.kill('SIGKILL'));
  const contents = `import { Pause } from './agent/chrome-files/snapshot/pause.ts';
    new Pause(${stand.pid}).during(() => { require('node:fs').writeSync(1, 'paused'); for (;;); });`;
  const outfile = join(scratchFolder(), 'pause.cjs');
  buildSync({ stdin: { contents, resolveDir: '.' }, bundle: true, platform: 'node', outfile, logLevel: 'error' });
  const pauser = spawn(process.execPath, [outfile], { detached: true });
  const isStopped = () => /\) T /.test(readFileSync(`/proc/${stand.pid}/stat`, 'utf8'));
  await once(pauser.stdout, 'data');
  const wasStopped = isStopped();
  process.kill(-pauser.pid, 'SIGKILL');
  expect(wasStopped).toBe(true);
  await expect.poll(isStopped).toBe(false);
});

/** Lets so many more bytes through, and then nothing on the connections that are open and have carried `least`. */
function stallAfter(line, allowed, least = 0) {
  return new Promise((stalled) => {
    let bytes = 0;
    const set = (now) => {
      if (bytes <= allowed && now > allowed) stalled(line.deaden(least));
      bytes = now;
    };
    Object.defineProperty(line.state, 'bytes', { get: () => bytes, set });
  });
}

test('D1 S7 kill -9 of the server or the agent during a save keeps the last one, and the next completes it', async () => {
  const world = await newWorld();
  const { startOrb, url, server } = world;
  const a = await startOrb();
  const units = unitsOf(world, a);
  await a.visit(url('a.test'), put, ['n', 1]);
  await a.run('save');

  for (const kill of [() => server.restart(), () => a.killAgent().then(() => a.start())]) {
    const acknowledged = await units.find('a.test');
    await a.visit(url('a.test'), fill, 1000);
    const stalled = stallAfter(a.line, 3e6);
    const saving = a.cli('save');
    await stalled;
    await kill();
    a.line.cut();
    expect((await saving).status).toBe(1);
    a.line.mend();
    expect(await units.find('a.test')).toEqual(acknowledged);
    expect((await a.run('save')).saves.problems).toEqual([]);
  }
  expect(await (await startOrb()).visit(url('a.test'), countFilled)).toBe(2000);
});

test('D4 a torn store or no room on disk fails that site by name; the others, the last good state and live sync go on', async () => {
  const { startOrb, url, values, profile } = await newWorld();
  const a = await startOrb();
  await a.visit(url('torn.test'), put, ['good', 1]);
  await restart(a);
  const folder = join(a.home.chrome, 'Default/IndexedDB');
  const [file] = readdirSync(folder, { recursive: true })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());
  writeFileSync(file, readFileSync(file).fill(0xff, 4096));
  await a.visit(url('large.test'), fill, 70);
  await a.visit(url('fine.test'), put, ['fine', 1]);
  // A new worker inherits the limit on file sizes, and the Chrome that already runs does not. A store this small is copied.
  const limitFiles = (bytes) => {
    for (const pid of [a.agent.pid, workerOf(a.agent.pid)].filter(Boolean))
      execFileSync('prlimit', ['--pid', String(pid), `--fsize=${bytes}:`]);
  };
  limitFiles(500_000);

  expect(await a.cli('save')).toMatchObject({ status: 1, stderr: expect.stringMatching(/(?:torn|large)\.test/) });
  expect((await problemsOf(a)).sort()).toEqual(['save_failed large.test', 'save_failed torn.test']);
  expect(await a.cli('none')).toMatchObject({ status: 1, stderr: expect.stringContaining('--discard') });
  await a.visit(url('fine.test', '/', { set: 'live=1' }));
  await expect.poll(() => values('fine.test', profile.id)).toEqual({ live: '1' });
  expect(a.output).not.toMatch(/\.test/);

  limitFiles('unlimited');
  await restart(a);
  expect(await a.visit(url('torn.test'), records)).toEqual({ good: 1 });
  expect((await a.run('save')).saves).toMatchObject({
    problems: [],
    lastSave: { size: expect.toSatisfy((size) => size > 7e5) },
  });
});

test('S6 a restore that is cut goes on where it stopped, in a home folder with any letters; a later one fetches only the change', async () => {
  const { startOrb, newOrb, url } = await newWorld();
  const a = await startOrb();
  await a.visit(url('a.test'), fill, 1200);
  await a.visit(url('a.test'), put, ['n', 1]);
  await a.run('stop');
  const b = await newOrb();
  b.home = homeAt(join(b.folder, 'zoë %41?#'));
  b.env.AMP_PROFILE_HOME = b.home.root;
  const cut = stallAfter(b.line, 10e6).then(() => b.line.cut() ?? b.line.mend());
  await Promise.all([b.start(), cut]);
  expect(await b.visit(url('a.test'), records)).toEqual({ n: 1 });
  await b.visit(url('a.test'), fill, 1);
  expect((await b.run('save')).saves).toMatchObject({ problems: [], lastSave: { sentChunks: 1 } });

  const before = a.line.state.bytes;
  await a.start();
  expect(a.line.state.bytes - before).toBeLessThan(12e6 / 20);
  expect(await a.visit(url('a.test'), countFilled)).toBe(1201);
});

test('P2 D2 a restore outlasts a restart of the server, gives way to a command, and says what it could not get', async () => {
  const { startOrb, url, server, profile, client } = await newWorld();
  const [a, b] = await Promise.all([startOrb(), startOrb({}, { profile: null })]);
  await a.visit(url('a.test'), fill, 500);
  await a.run('stop');
  const useAnd = (meanwhile) => Promise.all([b.cli('use', profile.name), stallAfter(b.line, 6e5, 1e5).then(meanwhile)]);

  const [, switched] = await Promise.all([
    client.updateThread(b.thread.id, { profile: profile.id }),
    stallAfter(b.line, 6e5, 1e5).then(() => b.run('use', 'Work')),
  ]);
  expect([switched.profile, b.output.match(/Site data was ready/g).length]).toEqual(['Work', 1]);

  const [stopped] = await useAnd(() => b.run('stop'));
  expect(stopped).toMatchObject({ status: 1, stderr: expect.stringContaining('was stopped') });
  const [used] = await useAnd(() => server.restart().then(() => b.line.cut() ?? b.line.mend()));
  expect(used.status).toBe(0);
  expect(await b.visit(url('a.test'), countFilled)).toBe(500);

  await b.visit(url('a.test'), fill, 500);
  await b.run('save');
  await Promise.all([a.start(), stallAfter(a.line, 1e6).then(a.line.cut)]);
  expect(await problemsOf(a)).toEqual(['restore_failed a.test']);
  expect(await a.visit(url('a.test'), countFilled)).toBe(500);
});

test('a damaged chunk fails its site by name, and that orb does not overwrite it', async () => {
  const world = await newWorld();
  const { startOrb, url, server, profile } = world;
  const a = await startOrb();
  await a.visit(url('damaged.test'), put, ['n', 1]);
  await a.run('save');
  const folder = join(server.dataDir, 'chunks', profile.id);
  writeFileSync(join(folder, readdirSync(folder)[0]), 'damaged');
  await a.visit(url('fine.test'), put, ['n', 1]);
  await a.run('save');

  const b = await startOrb();
  expect(await problemsOf(b)).toEqual(['restore_failed damaged.test']);
  expect(await b.visit(url('fine.test'), records)).toEqual({ n: 1 });
  await b.visit(url('damaged.test'), put, ['by', 'b']);
  await b.run('stop');
  await a.visit(url('damaged.test'), put, ['n', 2]);
  await a.run('save');
  await b.start();
  expect(await b.visit(url('damaged.test'), records)).toEqual({ n: 2 });
});

test('S8 data of a newer Chrome or another back end is neither handed over nor overwritten, and live sync goes on', async () => {
  const world = await newWorld();
  const { startOrb, url, values, profile } = world;
  const a = await startOrb();
  const units = unitsOf(world, a);
  await a.visit(url('sqlite.test'), put, ['n', 1]);
  await a.run('stop');
  const { content } = await units.find('sqlite.test');
  await units.commit({
    ...renamed(content, 'newer.test'),
    chrome: content.chrome + 1,
  });
  const saved = [await units.find('newer.test'), await units.find('sqlite.test')];

  // The same folder, now under a Chrome that would delete what it holds.
  Object.assign(a.env, withArguments(LEVELDB_ONLY));
  await a.start();
  expect((await problemsOf(a)).sort()).toEqual(['held_back newer.test', 'held_back sqlite.test']);
  for (const host of ['newer.test', 'sqlite.test', 'own.test']) {
    expect(await a.visit(url(host, '/', { set: 'live=1' }), records)).toBeNull();
    await a.visit(url(host), put, ['by', 'older']);
  }
  await a.run('stop');
  expect([await units.find('newer.test'), await units.find('sqlite.test')]).toEqual(saved);
  expect(await values('newer.test', profile.id)).toEqual({ live: '1' });

  Object.assign(a.env, withArguments());
  await a.start();
  expect(await problemsOf(a)).toEqual(expect.arrayContaining(['held_back newer.test']));
  expect([await a.visit(url('sqlite.test'), records), await a.visit(url('own.test'), records)]).toEqual([
    { n: 1 },
    { by: 'older' },
  ]);
  // S1 on LevelDB: opening the store rewrote its files, and that is no change.
  const own = await units.find('own.test');
  await a.run('stop');
  expect(await units.find('own.test')).toEqual(own);
});
