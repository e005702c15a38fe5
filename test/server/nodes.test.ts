import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startLine } from '../support/line.ts';
import { startOrb } from '../support/orb.ts';
import { startPostgres } from '../support/postgres.ts';
import { hasSaved, saveSite } from '../support/saved.ts';
import { startServer, startTwoNodes } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { cookie, orbOn, Peer, WireOrb } from '../support/wire-orb.ts';
import { writeUntilCutOff } from './load.ts';

let postgres, nodes, one, two, token;

beforeAll(async () => {
  postgres = await startPostgres();
  nodes = await startTwoNodes(await postgres.newDatabase());
});
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.close()));
  await postgres.close();
});
beforeEach(async () => {
  ({ token } = await nodes[0].addUser());
  [one, two] = nodes.map((node) => node.client(token));
  await one.createProfile({ name: 'Work', allowAgent: true });
});

const closing = (resource) => {
  onTestFinished(() => resource.close());
  return resource;
};
const stateOf = (orb) => new Map([...orb.sites].map(([site, { items }]) => [site, new Set(items.keys())]));

test('L1 M2 U4: real Chromes on two nodes sync, settle a conflict, and show a Desktop through the other node', {
  tags: 'chrome',
}, async () => {
  const [site, line] = [closing(await startSite()), closing(await startLine(nodes[1].port))];
  const orbs = await Promise.all([
    startOrb(one, { profile: 'Work' }),
    startOrb(two, { profile: 'Work' }, { url: line.url }),
  ]);
  const [a, b] = orbs.map(closing);
  const signIn = (orb, host, value) => orb.visit(site.url(host, '/', { set: `sid=${value}; HttpOnly` }));
  await signIn(a, 'shop.test', 'a');
  await expect.poll(() => b.cookieValues('shop.test')).toEqual({ sid: 'a' });
  await b.visit(site.url('shop.test', '/logout', { set: 'sid=; Max-Age=0' }));
  await expect.poll(() => a.cookieValues('shop.test')).toEqual({});

  line.cut();
  await signIn(b, 'mail.test', 'second');
  await signIn(a, 'mail.test', 'first');
  await a.inStep();
  line.mend();
  await expect.poll(() => b.cookieValues('mail.test')).toEqual({ sid: 'first' });
  expect(await a.cookieValues('mail.test')).toEqual({ sid: 'first' });

  const viewer = closing(
    new Peer(`${two.url}/v1/threads/${a.thread.id}/desktop`, { authorization: `Bearer ${token}` }),
  );
  viewer.socket.on('message', () => viewer.send({ type: 'seen' }));
  await viewer.next('view', ({ activeId }) => activeId);
  viewer.send({
    type: 'navigate',
    url: site.url('text.test', '/', { html: '<script>document.write("Words ".repeat(3000))</script>' }),
  });
  const { data } = await viewer.next('binary', ({ data }) => data.length > 50_000);
  expect([data.readUInt16BE(0), data.readUInt16BE(data.length - 2)]).toEqual([0xffd8, 0xffd9]);
});

test('M2 M11: orbs that write at once on both nodes agree, and each race has one winner', async () => {
  const orbs = await Promise.all([one, two, one, two].map((client) => orbOn(client, 'Work')));
  for (let round = 0; round < 15; round++) {
    const receipts = await Promise.all(orbs.map((orb, index) => orb.signIn(`site${round}.test`, `orb${index}`)));
    const winner = receipts.findIndex(({ refused }) => refused.length === 0);
    expect(receipts.filter(({ refused }) => refused.length === 0)).toHaveLength(1);
    for (const orb of orbs) expect(orb.values(`site${round}.test`)).toEqual({ sid: `orb${winner}` });
  }
  const change = orbs[0].change([cookie('once.test', 'n', '1')]);
  await orbs[0].submit(change);
  await two.forgetSite('Work', 'once.test');
  await (await WireOrb.connect(two.url, orbs[0].token)).submit(change);
  expect((await orbOn(one, 'Work')).values('once.test')).toEqual({});
});

test('G2 P6 X6 S3: the guard, suggestions, saves and revocation work across nodes', async () => {
  const orb = await orbOn(one, 'Work');
  await saveSite(one.url, orb, 'shop.test', 'bytes');
  expect(await hasSaved(two.url, orb, 'bytes')).toBe(true);
  await expect.poll(() => two.getThread(orb.id)).toMatchObject({ online: true });

  const asking = nodes[0].client(orb.token);
  const { id } = await asking.suggestProfile('Idea');
  const answered = asking.awaitSuggestion(id);
  await two.answerSuggestion(id, { approve: true });
  expect((await answered).state).toBe('approved');

  await two.updateThread(orb.id, { profile: null });
  await expect(two.updateThread(orb.id, { multiplayer: true })).rejects.toMatchObject({ code: 'profile_clearing' });
  await orb.until(() => !orb.assignment.profile);
  orb.report();
  await orb.until(() => orb.assignment.handIn.length === 0);
  await two.updateThread(orb.id, { multiplayer: true });
  await two.deleteThread(orb.id);
  expect(await orb.next('error')).toMatchObject({ code: 'token_revoked' });
});

test('a lost notification loses nothing', async () => {
  const [writer, reader, leaver] = [await orbOn(one, 'Work'), await orbOn(two, 'Work'), await orbOn(two, 'Work')];
  const listeners = "from pg_stat_activity where application_name like 'amp-profile node%'";
  await postgres.query(nodes[0].env.DATABASE_URL, `select pg_terminate_backend(pid, 5000) ${listeners}`);
  await Promise.all([writer.signIn('shop.test'), one.deleteThread(leaver.id, { discard: true })]);
  await reader.until(() => reader.values('shop.test').sid);
  expect(await leaver.next('error')).toMatchObject({ code: 'token_revoked' });
  await expect.poll(() => one.getThread(reader.id)).toMatchObject({ online: true });
});

test('D1: kill -9 of a node and a crash of PostgreSQL under load lose no acknowledged change', async () => {
  const acknowledged = [];
  const underLoad = async (disaster) => {
    const orbs = await Promise.all([one, two, one, two].map((client) => orbOn(client, 'Work')));
    const writing = Promise.all(orbs.map((orb) => writeUntilCutOff(orb, acknowledged)));
    const goal = acknowledged.length + 100;
    await expect.poll(() => acknowledged.length).toBeGreaterThan(goal);
    await disaster(orbs);
    await Promise.all(orbs.map((orb) => orb.close()));
    await writing;
  };
  const watcher = await orbOn(two, 'Work');
  const isReady = (node) => fetch(`${node.url}/healthz`).then(({ ok }) => ok);

  await underLoad(async ([onKilled]) => {
    await nodes[0].kill();
    await expect.poll(() => two.getThread(onKilled.id)).toMatchObject({ online: false });
    await nodes[0].start();
  });
  await underLoad(async () => {
    await postgres.crash();
    expect(await isReady(nodes[0])).toBe(false);
    await expect(one.listProfiles()).rejects.toMatchObject({ code: 'unavailable' });
    await postgres.start();
    for (const node of nodes) await expect.poll(() => isReady(node)).toBe(true);
  });

  const orb = await orbOn(one, 'Work');
  expect(acknowledged.filter(({ domain, name }) => !(name in orb.values(domain)))).toEqual([]);
  if (watcher.socket.readyState === watcher.socket.OPEN)
    await expect.poll(() => stateOf(watcher)).toEqual(stateOf(orb));
});

test('backup and restore move a server from SQLite to PostgreSQL and back, with a key rotation between', async () => {
  const small = closing(await startServer());
  const { client } = await small.addUser();
  await client.createProfile({ name: 'Work', allowAgent: true });
  const orb = await orbOn(client, 'Work');
  await orb.write(...Array.from({ length: 450 }, (_, n) => cookie('shop.test', `n${n}`, 'x')));
  await saveSite(small.url, orb, 'shop.test', 'bytes');
  const before = await client.listProfiles();
  const file = join(small.folder, 'backup');
  const succeeds = async (...args) => expect(await small.command(args)).toMatchObject({ status: 0, stderr: '' });

  for (const [name, DATABASE_URL] of [
    ['large', await postgres.newDatabase()],
    ['small-again', ''],
  ]) {
    await succeeds('backup', file);
    await small.stop();
    Object.assign(small.env, { DATABASE_URL, AMP_PROFILE_DATA_DIR: join(small.folder, name) });
    await succeeds('restore', file);
    await succeeds('rotate-key');
    await small.start();
    expect((await small.command(['rotate-key'])).stderr).toContain('already running');
    expect(await client.listProfiles()).toEqual(before);
    expect((await WireOrb.connect(small.url, orb.token)).sites).toEqual(orb.sites);
    expect(await hasSaved(small.url, orb, 'bytes')).toBe(true);
  }
});

test('P9: a deletion on one node waits for an orb on the other to hand in its changes', async () => {
  const orb = await orbOn(two, 'Work');
  const profileId = orb.assignment.profile.id;
  await expect.poll(() => one.getThread(orb.id)).toMatchObject({ online: true });
  const deleted = one.deleteThread(orb.id);
  await orb.until(() => orb.assignment.handIn.length > 0);
  await orb.submit(orb.change([cookie('late.test', 'sid', 'late')]), profileId);
  orb.report();
  await deleted;
  expect(await orb.next('error')).toMatchObject({ code: 'token_revoked' });
  expect((await orbOn(one, 'Work')).values('late.test')).toEqual({ sid: 'late' });
});

test('P12: a sign-in on one node ends the wait of an orb on the other', async () => {
  const asker = nodes[0].client((await one.createThread({ profile: 'Work' })).orbToken);
  const waiting = asker.awaitSignIn((await asker.askToSignIn({ url: 'https://shop.test/' })).id);
  expect(await two.listRequests()).toMatchObject([{ host: 'shop.test', profile: 'Work' }]);
  const other = closing(await orbOn(two, 'Work'));
  await other.signIn('shop.test');
  await other.show('shop.test', 'login');
  expect((await waiting).state).toBe('signed_in');
});
