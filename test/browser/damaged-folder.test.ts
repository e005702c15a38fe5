import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { endChrome } from '../../agent/chrome/process.ts';
import { readText } from '../../agent/util/files.ts';
import { until, workerOf } from '../support/orb.ts';
import { problemsOf, restart, unitsOf, useSavingFleet } from '../support/saving-fleet.ts';
import { put, records, richData } from '../support/site-data.ts';

const newWorld = useSavingFleet();

const inProfile = (orb, path) => join(orb.home.chrome, 'Default', path);
const filesIn = (orb, folder) =>
  readdirSync(inProfile(orb, folder), { recursive: true })
    .map((name) => inProfile(orb, join(folder, name)))
    .filter((path) => statSync(path).isFile());
const emptyFiles = (orb, folder) => filesIn(orb, folder).map((path) => writeFileSync(path, ''));
const remove = (...paths) => paths.map((path) => rmSync(path, { recursive: true }));
const addBookmark = (orb, title, url = 'https://a.test/') =>
  orb.visit('chrome://bookmarks', (bookmark) => chrome.bookmarks.create(bookmark), { title, url });

async function killAll(orb) {
  const [chrome, worker] = [orb.chromePid, workerOf(orb.agent.pid)];
  if (worker) process.kill(worker, 'SIGKILL');
  await orb.killAgent();
  await endChrome(chrome, 0);
}

/** As the orb would find it after the machine has started again. */
function dateFromEarlierBoot(orb) {
  const mark = join(orb.home.saves, 'unflushed.json');
  if (existsSync(mark)) writeFileSync(mark, JSON.stringify({ ...JSON.parse(readText(mark)), bootId: 'earlier' }));
}

test("L5 what a stopped Chrome's folder loses comes back, and is never saved as a deletion", async () => {
  const world = await newWorld();
  const a = await world.startOrb();
  const units = unitsOf(world, a);
  const written = await a.visit(world.url('a.test'), richData, 'text');
  await addBookmark(a, 'old');
  await a.run('stop');
  expect(readdirSync(join(a.home.saves, 'scratch'))).toEqual([]);
  const saved = await units.all();

  for (const harm of [
    () => emptyFiles(a, 'IndexedDB'),
    () => emptyFiles(a, 'File System'),
    () => remove(inProfile(a, 'File System/Origins')),
    () => remove(inProfile(a, 'WebStorage/QuotaManager')),
    () => remove(a.home.chrome, join(a.home.saves, 'summary.json')),
  ]) {
    harm();
    // This saves, with no Chrome, before it learns that there is no such profile.
    expect(await a.cli('use', 'Mistyped')).toMatchObject({ status: 1, stderr: expect.stringContaining('Mistyped') });
    await a.until({ ready: true });
    expect(await a.visit(world.url('a.test'), richData)).toEqual({ ...written, caches: expect.any(Array) });
    for (const { message } of (await a.run('stop')).saves.problems) expect(message).toMatch(/replaced.*damaged/);
    expect(await units.all()).toEqual(saved);
  }

  writeFileSync(inProfile(a, 'Bookmarks'), '{}');
  await a.start();
  await addBookmark(a, 'new');
  await a.run('stop');
  expect((await units.all()).flatMap(({ content }) => content?.title ?? []).sort()).toEqual(['new', 'old']);
});

test('L5 D2 after a power cut, files that were restored just before come again, and no other change is given up', async () => {
  const { startOrb, url } = await newWorld();
  const a = await startOrb();
  await a.visit(url('restored.test'), put, ['n', 1]);
  await a.visit(url('changed.test'), put, ['n', 1]);
  await a.run('save');
  await a.visit(url('changed.test'), () => navigator.storageBuckets.open('empty').then(() => {}));
  await restart(a);
  expect(await a.visit(url('changed.test'), () => navigator.storageBuckets.keys())).toEqual(['empty']);
  await a.visit(url('changed.test'), put, ['n', 2]);
  a.line.cut();
  await a.run('stop');
  a.line.mend();

  const mark = join(a.home.saves, 'unflushed.json');
  writeFileSync(mark, JSON.stringify({ bootId: 'earlier', at: 0, keys: ['data restored.test'] }));
  for (const path of filesIn(a, 'IndexedDB')) if (path.includes('restored.test')) writeFileSync(path, '');
  await a.start();
  expect(await problemsOf(a)).toEqual(['replaced restored.test']);
  expect(await a.visit(url('restored.test'), records)).toEqual({ n: 1 });
  expect(await a.visit(url('changed.test'), records)).toEqual({ n: 2 });
  await a.run('stop');
  expect(existsSync(mark)).toBe(false);
});

test('D1 a store that is torn after a save whose answer never came is restored', async () => {
  const world = await newWorld();
  const a = await world.startOrb();
  await a.visit(world.url('a.test'), put, ['n', 1]);
  // Holds the worker once its commit is on the line.
  let isHeld = false;
  const set = () => {
    const isCommitting = readText(join(a.home.saves, 'ledger-1.json'))?.includes('unanswered');
    isHeld ||= isCommitting && process.kill(workerOf(a.agent.pid), 'SIGSTOP');
  };
  Object.defineProperty(a.line.state, 'bytes', { get: () => 0, set });
  const saving = a.cli('save');
  await until(() => unitsOf(world, a).find('a.test'));
  await killAll(a);
  expect([isHeld, (await saving).status]).toEqual([true, 1]);
  for (const path of filesIn(a, 'IndexedDB')) writeFileSync(path, readFileSync(path).fill(0xff));
  await a.start();
  expect(await a.visit(world.url('a.test'), records)).toEqual({ n: 1 });
});

test("X3 a home that starts again inside an orb leaves the profile's loopback data alone", async () => {
  const world = await newWorld();
  const a = await world.startOrb({ AMP_ORB: '0' });
  await a.visit(world.site.url('localhost'), put, ['n', 1]);
  await addBookmark(a, 'local', 'http://localhost/');
  await a.run('stop');
  const saved = await unitsOf(world, a).all();
  expect(saved.map(({ content }) => content.kind).sort()).toEqual(['bookmark', 'data']);
  a.env.AMP_ORB = undefined;
  // This saves before any restore.
  expect((await a.cli('use', 'Mistyped')).status).toBe(1);
  await a.until({ ready: true });
  await a.run('stop');
  expect(await unitsOf(world, a).all()).toEqual(saved);
});

/** Puts the orb's home on a disk image. The result cuts the power: only what has reached the image stays. */
function mountOwnDisk(orb) {
  const [image, survivor, { root }] = [join(orb.folder, 'disk'), join(orb.folder, 'survivor'), orb.home];
  mkdirSync(root);
  execFileSync('mkfs.ext4', ['-q', image, '30G'], { stdio: 'ignore' });
  execFileSync('mount', ['-o', 'loop', image, root]);
  onTestFinished(() => void execFileSync('umount', ['-l', root]));
  return async () => {
    await killAll(orb);
    // The ledger's new name is then on the disk, as after the journal's next commit.
    execFileSync('sync', [orb.home.saves]);
    execFileSync('cp', ['--sparse=always', image, survivor]);
    execFileSync('umount', ['-l', root]);
    execFileSync('mount', ['-o', 'loop', survivor, root]);
    dateFromEarlierBoot(orb);
  };
}

test.runIf(process.env.POWER_CUTS).each(['save', 'restore'])(
  'D1 a power cut after a %s loses nothing',
  async (what) => {
    const world = await newWorld();
    const a = await world.newOrb();
    const cutPower = mountOwnDisk(a);
    await a.start();
    await a.run('stop');
    execFileSync('sync', ['-f', a.home.root]);
    const writer = what === 'save' ? await a.start() : await world.startOrb();
    const written = await writer.visit(world.url('a.test'), richData, 'text');
    await writer.run('save');
    if (what === 'restore') await a.start();
    const saved = await unitsOf(world, a).all();

    await cutPower();
    await a.start();
    expect(await a.visit(world.url('a.test'), richData)).toEqual({ ...written, caches: expect.any(Array) });
    await a.run('stop');
    expect(await unitsOf(world, a).all()).toEqual(saved);
  },
);
