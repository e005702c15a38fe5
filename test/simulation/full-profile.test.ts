import { expect, test, vi } from 'vitest';
import { SyncRooms } from '../../server/sync/rooms.ts';
import { SiteEdits } from '../../server/sync/site-edits.ts';
import { forgetAllOf, importItems } from '../../shared/merge/owner-changes.ts';
import { MAX_PROFILE_SIZE, MAX_SITES } from '../../shared/model/limits.ts';
import { session } from './fake-chrome.ts';

/** The real rooms on a store whose sites are all taken. `special` gives some of them more fields. */
function fullProfile(special, length = MAX_SITES) {
  const sites = Array.from({ length }, (_, at) => ({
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
  const rooms = new SyncRooms({ store, now: () => 1000, newId: () => 'id', afterPendingInput: async () => {} });
  // An idle room would close, and forget what this store does not keep.
  void rooms.of('prf').keepOpen(() => new Promise(() => {}));
  const signIn = async (site) =>
    (await rooms.applyOwnerChange('prf', site, importItems([session('sid', '1', { domain: site })]))).tooLarge;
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

test('D7: a profile that is full by size drops only as many sites as a change needs, and none in vain', async () => {
  const spare = (updatedAt) => ({ isDispensable: true, size: 1000, updatedAt });
  const { rooms, commits } = fullProfile([{ size: MAX_PROFILE_SIZE - 3000 }, spare(3), spare(1), spare(2)], 4);
  const write = (length) => importItems([session('sid', 'x'.repeat(length), { domain: 'new.test' })]);
  expect((await rooms.applyOwnerChange('prf', 'new.test', write(3000))).tooLarge).toHaveLength(1);
  const outdated = (state) => {
    const change = write(1500)(state);
    const item = { kind: 'entry', storageKey: 'https://new.test/', name: 'theme', value: 'x'.repeat(1500) };
    return { ...change, operations: [{ key: 'e https://new.test/ theme', old: { print: 'other' }, item }] };
  };
  await rooms.applyOwnerChange('prf', 'new.test', outdated);
  expect(commits.flatMap(({ sites, dropped }) => [...sites, ...dropped])).toEqual([]);
  expect((await rooms.applyOwnerChange('prf', 'new.test', write(1500))).tooLarge).toEqual([]);
  expect(commits.at(-1).dropped).toEqual(['site-2.test', 'site-3.test']);
});

test('D5: making space goes through the sites once, however many give way', () => {
  const head = (at) => ({ site: `s${at}`, size: 100, count: 1, epoch: 0, isDispensable: true, updatedAt: -at });
  const heads = new Map(Array.from({ length: 2000 }, (_, at) => [`s${at}`, head(at)]));
  const scans = vi.spyOn(heads, 'values');
  const edits = new SiteEdits(
    { heads, size: MAX_PROFILE_SIZE, listsSize: 0, nonEmptySites: 2000 },
    new Set(),
    () => 'v',
  );
  edits.evictForSpace(100_000);
  expect([edits.emptied.length, edits.emptied[0].site, scans.mock.calls.length]).toEqual([1000, 's1999', 1]);
});

test("D7: forget frees a site's place", async () => {
  const { rooms, signIn } = fullProfile({});
  expect(await signIn('new.test')).toHaveLength(1);
  await rooms.applyOwnerChange('prf', 'site-7.test', forgetAllOf(['*']));
  expect(await signIn('new.test')).toEqual([]);
});
