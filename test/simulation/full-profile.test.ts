import { expect, test } from 'vitest';
import { Rooms } from '../../server/sync/rooms.ts';
import { forgetAllOf, importItems } from '../../shared/merge/owner-changes.ts';
import { MAX_SITES } from '../../shared/model/limits.ts';
import { session } from './fake-chrome.ts';

/** The real rooms on a store whose sites are all taken. `special` gives some of them more fields. */
function fullProfile(special) {
  const sites = Array.from({ length: MAX_SITES }, (_, at) => ({
    ...{ site: `site-${at}.test`, version: 'v', epoch: 0, size: 200, count: 1, signedInUntil: 0, updatedAt: 100 },
    ...special[at],
  }));
  const commits = [];
  const store = {
    head: async () => ({ seq: 0, neverSync: [], sites }),
    read: async (_profileId, [site]) => [
      {
        head: sites.find((head) => head.site === site),
        items: [{ item: session('sid', '1', { domain: site }), born: 0 }],
      },
    ],
    commit: async (commit) => commits.push(commit) > 0,
  };
  const rooms = new Rooms({ store, now: () => 1000, newId: () => 'id', inputRead: async () => {} });
  // An idle room would close, and forget what this store does not keep.
  void rooms.of('prf').whileOpen(() => new Promise(() => {}));
  const signIn = async (site) =>
    (await rooms.act('prf', site, importItems([session('sid', '1', { domain: site })]))).tooLarge;
  return { rooms, commits, signIn };
}

test('D7 M7: a full profile drops its stalest site of plain cookies for a new one, and keeps its sign-outs', async () => {
  const { commits, signIn } = fullProfile({
    3: { isDispensable: true, updatedAt: 50, epoch: 2 },
    4: { isDispensable: true, updatedAt: 20 },
    5: { updatedAt: 1 },
  });
  expect(await signIn('first.test')).toEqual([]);
  expect(commits[0].dropped).toEqual(['site-4.test']);
  expect(await signIn('second.test')).toEqual([]);
  expect(commits[1].sites).toMatchObject([
    { head: { site: 'site-3.test', count: 0, epoch: 2 }, removeAll: true },
    { head: { site: 'second.test' } },
  ]);
  expect(await signIn('third.test')).toHaveLength(1);
});

test("D7: forget frees a site's place", async () => {
  const { rooms, signIn } = fullProfile({});
  expect(await signIn('new.test')).toHaveLength(1);
  await rooms.act('prf', 'site-7.test', forgetAllOf(['*']));
  expect(await signIn('new.test')).toEqual([]);
});
