import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/postgres.ts';
import { startTwoNodes } from '../support/server.ts';
import { entry, orbOn } from '../support/wire-orb.ts';

const SITE = 'app.test';

let postgres, nodes, clients, a, b;

beforeAll(async () => {
  postgres = await startPostgres();
  nodes = await startTwoNodes(await postgres.newDatabase());
});
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.close()));
  await postgres.close();
});
beforeEach(async () => {
  const { token } = await nodes[0].addUser();
  clients = nodes.map((node) => node.client(token));
  await clients[0].createProfile({ name: 'Work', allowAgent: true });
  [a, b] = await Promise.all(clients.map((client) => orbOn(client, 'Work')));
  onTestFinished(() => Promise.all([a.close(), b.close()]));
  await a.write(entry(SITE, 'refresh_token', 'token-0'));
});

const leaseOn = (token, subject = 'refresh_token') => ({ id: randomUUID(), subject, token });
const post = (orb, lease) => orb.send({ type: 'lease', profileId: orb.assignment.profile.id, site: SITE, lease });

async function ask(orb, lease) {
  post(orb, lease);
  return (await orb.next('leased', ({ id }) => id === lease.id)).answer;
}

async function take(orb, lease) {
  let answer;
  await expect.poll(async () => (answer = await ask(orb, lease))).toMatchObject({ granted: true });
  return answer;
}

test('M17: of two orbs on two nodes one gets the lease, and the other then finds the successor', async () => {
  for (let round = 0; round < 20; round++) {
    const turns = [a, b].map((orb) => ({ orb, lease: leaseOn(`token-${round}`) }));
    const answers = await Promise.all(turns.map(({ orb, lease }) => ask(orb, lease)));
    expect(answers.filter(({ granted }) => granted)).toHaveLength(1);
    const [winner, loser] = answers[0].granted ? turns : turns.toReversed();
    const successor = `token-${round + 1}`;
    const renewal = { action: 'renewal', leaseId: winner.lease.id };
    const written = winner.orb.submit(winner.orb.change([entry(SITE, 'refresh_token', successor)], renewal));
    post(winner.orb, { ...winner.lease, outcome: 'spent' });

    expect(await take(loser.orb, loser.lease)).toEqual({ granted: true, earlier: 'spent' });
    expect(loser.orb.values(SITE)).toEqual({ refresh_token: successor });
    await written;
    post(loser.orb, { ...loser.lease, outcome: 'kept' });
    // Its answer shows that the node has ended the lease before it.
    await ask(loser.orb, loser.lease);
  }
});

test('M17: a lease spares other tokens, and no other orb can end it', async () => {
  const lease = leaseOn('token-0');
  await take(a, lease);
  expect(await ask(b, leaseOn('another', 'other_token'))).toEqual({ granted: true });
  post(b, { ...lease, outcome: 'kept' });
  expect(await ask(b, leaseOn('token-0'))).toEqual({ granted: false });
});

test('M17: a lease outlives its node, then runs out, and the log says that its token had no answer', async () => {
  await take(a, leaseOn('token-0'));
  await nodes[0].restart();
  const lease = leaseOn('token-0');
  expect(await ask(b, lease)).toEqual({ granted: false });
  expect(await take(b, lease)).toEqual({ granted: true, earlier: 'unknown' });
  expect(await clients[1].activityLog('Work')).toContainEqual(
    expect.objectContaining({ kind: 'uncoordinated-renewal', site: SITE }),
  );
});
