import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { runCommand, until } from '../support/orb.ts';
import { put, records } from '../support/site-data.ts';

const fleet = useFleet([]);
const withToken = (orb, token, ...args) => runCommand([...args, '--json'], { ...orb.env, AMP_PROFILE_TOKEN: token });

test.each(['deleteThread', 'resetThread'])(
  'P9: %s lets an online orb send its changes and save first',
  async (call) => {
    const host = `${call.toLowerCase()}.test`;
    const orb = await fleet.startOrb();
    const page = await orb.open(fleet.site.url(host));
    await page.evaluate(put, ['note', 'unsaved']);
    await page.evaluate(() => localStorage.setItem('last', 'word'));
    await fleet.client[call](orb.thread.id);
    await orb.until({ ready: true, profile: null });
    expect(await fleet.values(host)).toEqual({ last: 'word' });
    expect(await (await fleet.startOrb()).visit(fleet.site.url(host), records)).toEqual({ note: 'unsaved' });
  },
);

test('X6: a running agent takes a new token after saving, and keeps its own if the new one is wrong', async () => {
  await fleet.client.createProfile({ name: 'Other', allowAgent: true });
  const orb = await fleet.startOrb();
  const { pid, chromePid } = await orb.status();
  expect(await withToken(orb, 'apo_unknown', 'agent', '--detach')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/keeps its earlier token; correct AMP_PROFILE_TOKEN/),
  });
  expect((await withToken(orb, fleet.token, 'use', 'Work')).json).toMatchObject({ chromePid });

  const { orbToken } = await fleet.client.resetThread(orb.thread.id);
  const attached = await withToken(orb, orbToken, 'agent', '--detach');
  expect(attached.json).toMatchObject({ pid, ready: true, profile: 'Work', threadId: orb.thread.id });

  await orb.visit(fleet.site.url('moved.test'), put, ['note', 'unsaved']);
  const { token } = await fleet.client.createToken();
  orb.line.cut();
  expect((await withToken(orb, token, 'use', 'Other')).stderr).toMatch(/new token was not taken/);
  orb.line.mend();
  const { json } = await withToken(orb, token, 'use', 'Other');
  expect(json).toMatchObject({ pid, ready: true, profile: 'Other' });
  expect(json.threadId).not.toBe(orb.thread.id);
  expect((await withToken(orb, token, 'use', 'Work')).json).toMatchObject({ threadId: json.threadId });
  expect(await orb.visit(fleet.site.url('moved.test'), records)).toEqual({ note: 'unsaved' });
});

test('G2: an orb that cannot remove a profile does not confirm that it is gone, and tries again', async () => {
  const orb = await fleet.startOrb();
  const { id } = orb.thread;
  // A path that is too long for Node stops even root, which permissions would not.
  const nest = `for level in $(seq 20); do mkdir ${'d'.repeat(250)} && cd ${'d'.repeat(250)}; done`;
  execFileSync('bash', ['-c', nest], { cwd: orb.home.profile });
  const mend = () => execFileSync('find', [orb.home.root, '-name', 'ddd*', '-delete']);
  onTestFinished(() => void mend());
  expect(await orb.cli('none')).toMatchObject({ status: 1, stderr: expect.stringMatching(/cannot be removed.*trash/) });
  await until(() => orb.output.split('Could not bring Chrome up').length > 3, 'more attempts');
  await expect(fleet.client.updateThread(id, { multiplayer: true })).rejects.toMatchObject({
    code: 'profile_clearing',
  });

  mend();
  await expect.poll(() => fleet.client.getThread(id)).toMatchObject({ ready: true, clearing: false });
  expect(existsSync(orb.home.trash)).toBe(false);
});

test('D8: stop succeeds when changes wait on disk, and fails when they cannot be stored', async () => {
  const orb = await fleet.startOrb();
  const signIn = (host) => orb.request(fleet.site.url(host, '/login', { set: 'sid=1; HttpOnly' }));
  orb.line.cut();
  await signIn('stored.test');
  expect(await orb.cli('stop')).toMatchObject({ status: 0, stdout: expect.stringContaining('will be sent') });

  await until(() => orb.agent.exitCode === 0);
  await orb.start();
  execFileSync('prlimit', ['--pid', String(orb.agent.pid), '--fsize=0']);
  await signIn('unstored.test');
  expect(await orb.cli('stop')).toMatchObject({ status: 1, stderr: expect.stringContaining('are lost') });
  await until(() => orb.agent.exitCode === 1);
});
