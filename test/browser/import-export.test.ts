import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MAX_IMPORT_BYTES } from '../../shared/formats/imported.ts';
import { restart } from '../support/saving-fleet.ts';
import { scratchFolder, useTools } from '../support/tools.ts';

const tools = useTools();
const cookie = (domain, name, value, more = {}) => ({ domain, name, value, path: '/', ...more });
const importText = (text, ...options) => tools.cli(['import', 'Work', '-', ...options], {}, text);

test('H2 X3 a running orb gets an import at once; it replaces the sign-in, and what is left out is named', async () => {
  const orb = await tools.startOrb();
  await orb.visit(tools.site.url('shop.test', '/', { set: ['old_session=1; HttpOnly', 'theme=dark'] }));
  await orb.inStep();
  const state = {
    cookies: [
      cookie('shop.test', 'sid', 'new', { httpOnly: true }),
      cookie('.shop.test', '__Host-bad', 'secret', { secure: true }),
      cookie('.shop.test', 'lang', 'de'),
      cookie('ampcode.com', 'sid', 'secret'),
      cookie('unwanted.test', 'sid', 'secret'),
    ],
    origins: [{ origin: new URL(tools.site.url('shop.test')).origin, localStorage: [{ name: 'k', value: 'Grüße' }] }],
  };
  const { status, stdout } = await importText(JSON.stringify(state), '--site', 'shop.test,ampcode.com');
  expect(status).toBe(0);
  expect(stdout).toMatch(
    /^Imported 2 cookies, 1 local storage entry and 0 passwords for 1 site\. It replaced the sign-in of shop\.test\.\nSkipped 3 parts:.*__Host-bad.*other sites.*ampcode\.com/s,
  );
  expect(stdout).not.toContain('secret');
  await expect.poll(() => orb.cookieValues()).toEqual({ sid: 'new', lang: 'de', theme: 'dark' });
  await expect.poll(() => orb.visit(tools.site.url('shop.test'), () => localStorage.k)).toBe('Grüße');

  const csv =
    'url,username,password,httpRealm\nhttps://a.test,ada,pw,\nhttps://b.test,bob,pw,Staff\nhttps://ampcode.com,ada,pw,';
  expect((await importText(csv, '--json')).json).toMatchObject({
    passwords: 2,
    skipped: [{ what: 'a password of ampcode.com' }],
  });
  await restart(orb);
  const usernames = () =>
    chrome.passwordsPrivate.getSavedPasswordList().then((logins) => logins.map(({ username }) => username).sort());
  await expect.poll(() => orb.visit('chrome://password-manager/passwords', usernames)).toEqual(['ada', 'bob']);
});

test('H2 an export goes to standard output or to a private file, and only for the owner', async () => {
  await importText(JSON.stringify([cookie('out.test', 'a', '1')]));
  const { stdout } = await tools.cli(['export', 'Work', '--site', 'out.test']);
  expect(JSON.parse(stdout)).toEqual({
    cookies: [cookie('out.test', 'a', '1', { expires: -1, httpOnly: false, secure: false })],
    origins: [],
  });

  const file = join(scratchFolder(), 'cookies.txt');
  writeFileSync(file, 'readable by all', { mode: 0o644 });
  await tools.cli(['export', 'Work', '--out', file]);
  expect(readFileSync(file, 'utf8')).toContain('out.test\tFALSE\t/\tFALSE\t0\ta\t1\n');
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const tokens = [
    (await tools.client.createToken()).token,
    (await tools.client.createThread({ profile: 'Work' })).orbToken,
  ];
  for (const token of tokens) {
    await expect(tools.server.client(token).exportItems('Work')).rejects.toMatchObject({ code: 'forbidden' });
    await expect(tools.server.client(token).importBatch('Work', { items: [], passwords: [] })).rejects.toMatchObject({
      code: 'forbidden',
    });
  }
  await expect((await tools.server.addUser()).client.exportItems('Work')).rejects.toMatchObject({ code: 'not_found' });
});

test('H2 a file that is too large, of another kind or missing is refused, and changes nothing', async () => {
  const before = await tools.state();
  const huge = join(scratchFolder(), 'huge.json');
  writeFileSync(huge, '[');
  truncateSync(huge, MAX_IMPORT_BYTES + 1);
  for (const [file, cause] of [
    [huge, /larger than/],
    ['package.json', /holds no cookies/],
    ['missing.json', /cannot be read/],
  ]) {
    expect(await tools.cli(['import', 'Work', file])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(cause),
    });
  }
  expect(await tools.state()).toEqual(before);
});
