import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { unitKey } from '../../shared/merge/units.ts';
import { runCommand } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { password } from '../support/units.ts';
import { cookie, entry, orbOn } from '../support/wire-orb.ts';

let server, client, token, orb;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());

const session = (domain, name, value = '1') => cookie(domain, name, value, { httpOnly: true });
const logIn = (...items) => orb.submit(orb.change(items, { action: 'login' }));
const cli = (args, input) => runCommand(args, { AMP_PROFILE_URL: server.url, AMP_PROFILE_TOKEN: token }, input);
const held = async () => (await client.exportItems('Work')).map(({ name, value }) => `${name}=${value}`).sort();

beforeEach(async () => {
  ({ client, token } = await server.addUser());
  await client.createProfile({ name: 'Work', allowAgent: true });
  orb = await orbOn(client, 'Work');
  await logIn(session('git.corp.test', 'git_sid'));
  await logIn(
    session('nb.corp.test', 'nb_sid'),
    entry('lab.nb.corp.test', 'lab_token', '1'),
    cookie('nb.corp.test', 'theme', '1'),
  );
});

test('H5: an export has the named host and those below it, and says when a shared cookie comes along', async () => {
  const { stdout, stderr } = await cli(['export', 'Work', '--site', 'https://NB.corp.test/tree']);
  expect([stdout.match(/\w+_(?:sid|token)/g), stderr]).toEqual([['nb_sid', 'lab_token'], '']);
  await logIn(session('.corp.test', 'sso'));
  const wider = await cli(['export', 'Work', '--site', 'nb.corp.test']);
  expect(wider.stdout).toContain('"sso"');
  expect(wider.stdout).not.toContain('git_sid');
  expect(wider.stderr).toContain('every host of corp.test');
});

test('H5: a sign-out leaves a sibling host signed in, and says when a shared cookie goes', async () => {
  expect((await cli(['sign-out', 'Work', 'nb.corp.test'])).stdout).toBe('Signed Work out of nb.corp.test.\n');
  expect(await held()).toEqual(['git_sid=1', 'theme=1']);
  await logIn(session('.corp.test', 'sso'));
  expect((await cli(['sign-out', 'Work', 'nb.corp.test'])).stdout).toContain('every host of corp.test');
  expect(await client.getProfile('Work')).toMatchObject({ signedInHosts: ['git.corp.test'] });
});

test("H5: forget erases one host's items and passwords, and no sibling's", async () => {
  const api = new SaveApi({ server: { url: server.url, token: orb.token }, profileId: orb.assignment.profile.id });
  const logins = ['nb', 'git'].map((name) => password(name, `https://${name}.corp.test`));
  const changes = logins.map((content) => ({ key: unitKey(content), content, version: randomUUID(), bases: [''] }));
  await api.commit({ changes, lost: [] });
  await cli(['forget', 'Work', 'nb.corp.test', '--yes']);
  expect(await held()).toEqual(['git_sid=1']);
  expect((await api.units()).units.flatMap(({ content }) => content?.password ?? [])).toEqual(['git']);
});

test("H5: forget keeps out a host's unsaved data, and says that its siblings' loses too", async () => {
  const api = new SaveApi({ server: { url: server.url, token: orb.token }, profileId: orb.assignment.profile.id });
  const { stdout } = await cli(['forget', 'Work', 'nb.corp.test', '--yes']);
  expect(stdout).toContain('saved for all of corp.test together');
  const rules = [{ type: 'notifications', patterns: 'https://nb.corp.test:443,*', setting: 1 }];
  const changes = [
    { key: 'data corp.test', content: null },
    { key: 'permissions corp.test', content: { kind: 'permissions', site: 'corp.test', rules } },
  ].map((change) => ({ ...change, version: randomUUID(), bases: [''] }));
  await api.commit({ changes, lost: [] });
  const { units } = await api.units();
  expect(units.map(({ key, content }) => [key, content]).sort()).toEqual(changes.map(({ key }) => [key, null]));
  expect((await cli(['forget', 'Work', 'corp.test', '--yes'])).stdout).not.toContain('together');
});

test('H5: an import replaces only the sign-ins of the hosts that it brings, and names them', async () => {
  const file = JSON.stringify(
    ['nb', 'wiki'].map((name) => ({ name: `${name}_auth`, value: '2', domain: `${name}.corp.test` })),
  );
  const { stdout } = await cli(['import', 'Work', '-', '--site', 'nb.corp.test'], file);
  expect(stdout).toContain('replaced the sign-in of nb.corp.test.');
  expect(await held()).toEqual(['git_sid=1', 'lab_token=1', 'nb_auth=2', 'theme=1']);
});

test("H5: --require-site is not met by a sibling host's sign-in", async () => {
  const { status, stderr } = await cli([
    'run',
    '--profile',
    'Work',
    '--require-site',
    'git.corp.test,wiki.corp.test',
    '--',
    'true',
  ]);
  expect([status, stderr]).toEqual([1, expect.stringContaining('not signed in to wiki.corp.test;')]);
});
