import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { unitKey } from '../../shared/merge/units.ts';
import { MAX_PLAIN_COOKIES } from '../../shared/model/limits.ts';
import { startServer } from '../support/server.ts';
import { bookmark } from '../support/units.ts';
import { cookie, orbOn } from '../support/wire-orb.ts';

let server, client, orb;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client } = await server.addUser());
  await client.createProfile({ name: 'Work', allowAgent: true });
  orb = await orbOn(client, 'Work');
});

const signOut = (item, fields) =>
  orb.submit(orb.change([], { remove: [item], kind: 'sign-out', action: 'logout', ...fields }));

test('D7 M7: expired cookies leave the server, and a site that was signed out still refuses what came before', async () => {
  const expires = Date.now() / 1000 - 60;
  const sid = cookie('out.test', 'sid', '1', { httpOnly: true });
  await orb.write(sid, cookie('out.test', 'old', '1', { expires }));
  const fromBefore = orb.change([cookie('out.test', 'remember', '1', { httpOnly: true })], { before: [] });
  await signOut(sid);
  await orb.write(cookie('gone.test', 'old', '1', { expires }));
  await orb.write(cookie('live.test', 'old', '1', { expires }), cookie('live.test', 'theme', 'dark'));
  expect([...(await orbOn(client, 'Work')).sites.keys()]).not.toContain('gone.test');

  await orb.until(() => ['out.test', 'gone.test', 'live.test'].every((site) => !orb.values(site).old));
  const fresh = await orbOn(client, 'Work');
  expect([[...fresh.sites.keys()].sort(), fresh.values('live.test')]).toEqual([
    ['live.test', 'out.test'],
    { theme: 'dark' },
  ]);
  expect((await orb.submit(fromBefore)).refused).toHaveLength(1);
});

test("D7: past Chrome's cap, a site loses its longest unchanged cookies, and no credential", async () => {
  const plain = (at, value = '1') => cookie('many.test', `c${at}`, value);
  await orb.signIn('many.test');
  await orb.write(...Array.from({ length: MAX_PLAIN_COOKIES }, (_, at) => plain(at)));
  await orb.write(plain(0, 'changed'));
  await orb.write(plain('-new'));
  const values = orb.values('many.test');
  expect(Object.keys(values)).toHaveLength(MAX_PLAIN_COOKIES + 1);
  expect([values.sid, values.c0, values.c1, values['c-new']]).toEqual(['secret', 'changed', undefined, '1']);
});

test.each([2 ** 48, Number.MAX_SAFE_INTEGER])(
  'D5: a sign-out with the epoch %d leaves the profile readable',
  async (epoch) => {
    const sid = cookie('a.test', 'sid', 'secret', { httpOnly: true });
    await orb.signIn('a.test');
    await signOut(sid, { epoch });
    const fresh = await orbOn(client, 'Work');
    expect((await fresh.signIn('a.test')).refused).toEqual([]);
    expect(fresh.sites.get('a.test').epoch).toBeLessThan(2 ** 32);
  },
);

test('D4 D5: bookmarks past their limit are refused, and the profile still lists and takes other things', async () => {
  const api = new SaveApi({ server: { url: server.url, token: orb.token }, profileId: orb.assignment.profile.id });
  const commit = async (contents) => {
    const changes = contents.map((content) => ({ key: unitKey(content), content, version: randomUUID(), bases: [''] }));
    return (await api.commit({ changes, lost: [] })).outcomes.map(({ verdict }) => verdict);
  };
  const verdicts = await commit(Array.from({ length: 17 }, () => bookmark(2 ** 21)));
  expect(verdicts).toEqual([...Array(15).fill('accepted'), 'too_large', 'too_large']);
  expect(await commit([bookmark(100)])).toEqual(['accepted']);
  expect((await api.units()).units).toHaveLength(16);
});
