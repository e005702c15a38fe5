import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { runCommand } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { orbOn } from '../support/wire-orb.ts';

let server, client, token, work, orb;

beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client, token } = await server.addUser());
  work = await client.createProfile({ name: 'Work', allowMultiplayer: true });
  orb = await orbOn(client, 'Work');
  await expect.poll(() => client.getThread(orb.id)).toMatchObject({ online: true });
});

test('G7: the API and the CLI name what an offline orb may still hold', async () => {
  const cli = async (...args) =>
    (await runCommand(args, { AMP_PROFILE_URL: server.url, AMP_PROFILE_TOKEN: token })).stdout;
  await client.updateThread(orb.id, { multiplayer: true });
  await orb.close();
  await expect.poll(() => client.getThread(orb.id)).toMatchObject({ online: false });
  expect(await cli('set', 'Work', '--no-allow-multiplayer')).toContain('1 offline orb may still be signed in');
  expect(await client.getThread(orb.id)).toMatchObject({ profile: null, clearing: true, mayHold: [{ name: 'Work' }] });
  expect(await cli('delete', 'work')).toContain('1 offline orb may still be signed in');
  expect(await client.listThreads()).toMatchObject([{ mayHold: [{ id: work.id, name: null }] }]);
});

test('P9: an orb that is paused with its socket open does not block a reset', async () => {
  orb.socket.pause();
  await client.resetThread(orb.id);
  expect(await client.getThread(orb.id)).toMatchObject({ archived: false, profile: 'Work', mayHold: [] });
});
