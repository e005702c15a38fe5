import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFailed, test } from 'vitest';
import { findChrome } from '../../agent/chrome/find.ts';
import { readLocalStorage } from '../../agent/chrome-files/local-storage/store.ts';
import { useFleet } from '../support/fleet.ts';
import { until } from '../support/orb.ts';

const fleet = useFleet();

async function signIn(orb, host, value) {
  await orb.request(fleet.site.url(host, '/login', { set: `sid=${value}; HttpOnly` }));
  const page = await orb.open(fleet.site.url(host));
  await page.evaluate((value) => localStorage.setItem('cipher', value), value);
  await orb.status();
  await page.close();
}
const signOut = (orb, host) => orb.request(fleet.site.url(host, '/logout', { set: 'sid=; Max-Age=0' }));
const tabsOf = async (orb) =>
  (await orb.context())
    .pages()
    .map((page) => page.url())
    .sort();

async function signedInEverywhere(host) {
  await signIn(fleet.a, host, '1');
  await expect.poll(() => fleet.b.visit(fleet.site.url(host), () => localStorage.cipher)).toBe('1');
  await Promise.all([fleet.a.inStep(), fleet.b.inStep()]);
}

test('P2 P4 L5: after kill -9 Chrome is back with its tabs, and they see the session cookie and the entry at once', async () => {
  const { site } = fleet;
  const orb = await fleet.startOrb();
  await signIn(orb, 'crash.test', '1');
  const urls = ['/one', '/two'].map((path) => site.url('crash.test', path));
  await (await orb.context()).pages()[0].goto(urls[0]);
  await orb.open(urls[1]);
  await until(() => spawnSync('grep', ['-rq', urls[1], join(orb.home.chrome, 'Default/Sessions')]).status === 0);
  await orb.inStep();
  const before = await fleet.state();

  for (const restart of [() => orb.restartChrome(), () => orb.run('stop').then(() => orb.start())]) {
    site.requests.length = 0;
    await restart();
    await expect.poll(() => tabsOf(orb)).toEqual(urls);
    for (const page of (await orb.context()).pages())
      await expect.poll(() => page.evaluate(() => window.firstSeen)).toEqual({ cipher: '1' });
    expect(site.requests.filter(({ cookie }) => cookie !== 'sid=1')).toEqual([]);
    expect(await orb.cookies('crash.test')).toMatchObject([{ session: true }]);
  }
  await orb.inStep();
  expect(await fleet.state()).toEqual(before);
});

test('L3 P4: a new agent adopts the Chrome that was left, and sends the net difference', async () => {
  const { a, b, site } = fleet;
  await signedInEverywhere('adopt.test');
  const [{ chromePid }, tabs] = [await a.status(), await tabsOf(a)];
  await a.killAgent();
  await signOut(a, 'adopt.test');
  await signIn(a, 'meanwhile.test', 'flushed');
  await until(async () => (await readLocalStorage(a.home.chrome)).some(({ value }) => value === 'flushed'));
  await signIn(a, 'just-now.test', 'fresh');
  await signIn(b, 'elsewhere.test', '1');

  await a.start();
  expect([(await a.status()).chromePid, await tabsOf(a)]).toEqual([chromePid, tabs]);
  await expect.poll(() => fleet.values('adopt.test')).toEqual({ cipher: '1' });
  await expect.poll(() => fleet.values('meanwhile.test')).toEqual({ sid: 'flushed', cipher: 'flushed' });
  await expect.poll(() => fleet.values('just-now.test')).toEqual({ sid: 'fresh', cipher: 'fresh' });
  await expect.poll(() => a.visit(site.url('elsewhere.test'), () => localStorage.cipher)).toBe('1');
  expect(await b.cookies('adopt.test')).toEqual([]);
});

test('L5 P4: a new Chrome with an unreadable cookie store and a foreign lock signs nothing out', async () => {
  const { a } = fleet;
  await signedInEverywhere('damaged.test');
  const before = await fleet.state();
  await a.run('stop');
  writeFileSync(join(a.home.chrome, 'Default/Cookies'), 'not a database');
  writeFileSync(join(a.home.chrome, 'Default/Local Storage/leveldb/CURRENT'), 'torn');
  symlinkSync('another-host-4242', join(a.home.chrome, 'SingletonLock'));
  await a.start();
  expect(await a.cookieValues('damaged.test')).toEqual({ sid: '1' });
  expect(await a.visit(fleet.site.url('damaged.test'), () => firstSeen)).toEqual({ cipher: '1' });
  await a.inStep();
  expect(await fleet.state()).toEqual(before);
});

test('M7: what Chrome kept on its disk does not undo a sign-out from while it was stopped', async () => {
  const { a, b, site } = fleet;
  await a.request(site.url('stale.test', '/login', { set: ['sid=1; HttpOnly', 'remember=1; HttpOnly; Max-Age=9999'] }));
  await a.visit(site.url('stale.test'), () => localStorage.setItem('access_token', '1'));
  await a.run('stop');
  await fleet.client.signOutSite('Work', 'stale.test');
  await a.start();
  expect([await a.cookies('stale.test'), await a.visit(site.url('stale.test'), () => firstSeen)]).toEqual([[], {}]);
  await a.inStep();
  expect([await fleet.values('stale.test'), await b.cookies('stale.test')]).toEqual([{}, []]);
});

test('L5 P4: when automation closes Chrome, or kills the watcher, nothing is signed out and sync goes on', async () => {
  const { a, b } = fleet;
  await signedInEverywhere('closed.test');
  const before = await fleet.state();
  const { chromePid } = await a.status();
  await (await (await a.browser()).newBrowserCDPSession()).send('Browser.close').catch(() => {});
  await until(async () => (await a.until({ ready: true })).chromePid !== chromePid);
  await a.inStep();
  expect(await fleet.state()).toEqual(before);

  const watcher = async () =>
    (await (await fetch(`${a.cdpUrl}/json/list`)).json()).find(({ url }) => url.endsWith('/watcher.html'));
  const session = await (await a.browser()).newBrowserCDPSession();
  await session.send('Target.closeTarget', { targetId: (await watcher()).id });
  await signOut(a, 'closed.test');
  await expect.poll(() => b.cookies('closed.test')).toEqual([]);
});

test.each([
  [
    'keeps local storage elsewhere',
    '--disable-features=None --enable-features=DomStorageSqlite',
    'does not read the local storage',
  ],
  ['forbids extensions', '--disable-extensions', 'the extension'],
])(
  'L5: the restore fails in a Chrome that %s, which is reported and changes nothing',
  async (_what, flags, message) => {
    await signedInEverywhere('failed.test');
    const before = await fleet.state();
    const orb = await fleet.newOrb();
    orb.env.AMP_PROFILE_CHROME = join(orb.folder, 'chrome');
    writeFileSync(
      orb.env.AMP_PROFILE_CHROME,
      `#!/bin/sh\nexec ${findChrome(process.env.AMP_PROFILE_CHROME)} "$@" ${flags}`,
      { mode: 0o755 },
    );
    expect(await orb.cli('agent', '--detach')).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
    expect([orb.chromePid, await fleet.state()]).toEqual([undefined, before]);
    // The agent ends at its first failure, and starts no second Chrome.
    expect(await orb.run('status')).toMatchObject({ running: false });
    expect(readFileSync(orb.home.log, 'utf8').match(/Could not bring Chrome up/g)).toHaveLength(1);
  },
);

test('D1 D2: changes wait on disk while the server is away, through the death of the agent and of Chrome', async () => {
  const { a, b, server } = fleet;
  await signedInEverywhere('queued.test');
  await server.kill();
  onTestFailed(() => server.restart());
  await signOut(a, 'queued.test');
  await signIn(a, 'offline.test', '1');
  const { pending } = await a.until({ connected: false });
  expect(pending).toBeGreaterThan(1);
  const { chromePid } = a;
  await a.killAgent();
  process.kill(-chromePid, 'SIGKILL');
  expect(await a.run('status')).toMatchObject({ ready: false, profile: 'Work', pending });

  await a.start();
  expect([await a.cookieValues('queued.test'), await a.cookieValues('offline.test')]).toEqual([{}, { sid: '1' }]);
  await server.start();
  await Promise.all([a.arrive(), b.arrive()]);
  await expect.poll(() => b.cookieValues('offline.test')).toEqual({ sid: '1' });
  await expect.poll(() => b.cookieValues('queued.test')).toEqual({});
});

test('D3: a woken orb gives up its dead socket and catches up', async () => {
  const { a, b } = fleet;
  await signedInEverywhere('paused.test');
  const everything = [b.agent.pid, -b.chromePid];
  for (const pid of everything) process.kill(pid, 'SIGSTOP');
  b.line.deaden();
  await signOut(a, 'paused.test');
  await a.inStep();
  for (const pid of everything) process.kill(pid, 'SIGCONT');
  // Without noticing the pause it would take the 15 seconds after which silence ends a connection.
  await expect.poll(() => b.cookies('paused.test'), { timeout: 10_000 }).toEqual([]);
});

test("D3 M2: a clone leaves the original's Chrome alone, and of their two sign-ins the first wins", async () => {
  const { a } = fleet;
  const { chromePid } = await a.inStep();
  const clone = await fleet.newOrb(undefined, { AMP_PROFILE_TOKEN: a.thread.orbToken });
  const isCopied = (path) => !path.startsWith(`${a.home.chrome}/`) && !statSync(path).isSocket();
  cpSync(a.home.root, clone.home.root, { recursive: true, filter: isCopied });
  await clone.start();
  for (const orb of [a, clone]) orb.line.cut();
  await signIn(a, 'clones.test', 'original');
  await signIn(clone, 'clones.test', 'clone');
  for (const orb of [a, clone]) await orb.arrive();
  await expect.poll(() => clone.cookieValues('clones.test')).toEqual({ sid: 'original' });
  expect((await a.status()).chromePid).toBe(chromePid);
});

test('M7: a server that is put back to before a sign-out learns of it from the first orb', async () => {
  const { a, server } = fleet;
  await signedInEverywhere('backup.test');
  const backup = join(server.folder, 'backup');
  await server.stop();
  cpSync(server.dataDir, backup, { recursive: true });
  await server.start();
  await signOut(a, 'backup.test');
  await a.arrive();
  await server.stop();
  rmSync(server.dataDir, { recursive: true });
  cpSync(backup, server.dataDir, { recursive: true });
  await server.start();
  await a.arrive();
  expect([await fleet.values('backup.test'), await a.cookies('backup.test')]).toEqual([{ cipher: '1' }, []]);
});

test('X2 X5: the logs name no site or value, and the home is private', () => {
  for (const { output } of [fleet.a, fleet.b, fleet.server]) expect(output).not.toMatch(/\.test|sid=|ap[ou]_/);
  for (const path of [fleet.a.home.root, fleet.a.home.identity, join(fleet.a.home.root, 'control.sock')])
    expect(statSync(path).mode & 0o077).toBe(0);
});

test('X5: CDP accepts no web origin', async () => {
  const { webSocketDebuggerUrl } = await (await fetch(`${fleet.a.cdpUrl}/json/version`)).json();
  const connect = (url) =>
    new Promise((done) =>
      Object.assign(new WebSocket(url), { onopen: () => done('open'), onerror: () => done('refused') }),
    );
  expect(await fleet.b.visit(fleet.site.url('localhost'), connect, webSocketDebuggerUrl)).toBe('refused');
});
