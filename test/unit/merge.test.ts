import { expect, test } from 'vitest';
import { merge } from '../../shared/merge/merge.ts';
import { importItems, signOutOf } from '../../shared/merge/owner-changes.ts';
import { observedValue } from '../../shared/model/change.ts';
import { isCredential } from '../../shared/model/credential.ts';
import { keyOf } from '../../shared/model/item.ts';
import { SiteState } from '../../shared/model/site-state.ts';
import { cookie, entry, session } from '../simulation/fake-chrome.ts';

// The races between orbs are in the simulation. These are the rows that need a clock, a limit or the owner.

const NOW = 2_000_000_000_000;
const [PAST, FUTURE] = [NOW / 1000 - 1, NOW / 1000 + 100];

const holding = (items, epoch = 0) =>
  new SiteState().apply({ epoch, put: items.map((item) => ({ item, born: 0 })), remove: [] });
const valuesOf = (state) => Object.fromEntries([...state.items.values()].map(({ item }) => [item.name, item.value]));

/** A write by an orb that held `base`. */
function write(base, items, more = {}) {
  const old = (item) => base.find((held) => keyOf(held) === keyOf(item));
  const operations = items.map((item) => ({
    key: keyOf(item),
    old: old(item) ? observedValue(old(item)) : null,
    item,
  }));
  return {
    id: 'id',
    site: 'app.test',
    kind: 'write',
    epoch: 0,
    before: base.filter(isCredential).map((item) => [keyOf(item), observedValue(item)]),
    operations,
    ...more,
  };
}

function run(state, change, space) {
  const { delta, receipt } = merge(state, change, NOW, space);
  if (delta) state.apply(delta);
  return { values: valuesOf(state), refused: receipt.refused.length, tooLarge: receipt.tooLarge.length };
}

test('L5: an expired credential, on either side, does not make a login lose', () => {
  const expired = session('remember', 'old', { expires: PAST });
  expect(run(holding([expired]), write([], [session('sid', '2')])).values).toMatchObject({ sid: '2' });
  expect(run(holding([]), write([expired], [session('sid', '2')])).values).toEqual({ sid: '2' });
});

test('M2: a renewal syncs beside a concurrent change, and never undoes a rotation', () => {
  const base = [session('sid', '1'), session('remember', '1')];
  const renewal = write(base, [session('sid', '1', { expires: FUTURE })]);
  const state = holding([session('sid', '1'), session('remember', '2')]);
  expect(run(state, renewal).refused).toBe(0);
  expect(state.items.get(keyOf(base[0])).item.expires).toBe(FUTURE);
  expect(run(holding([session('sid', '2')]), renewal).values).toEqual({ sid: '2' });
});

test('M7: the renewal of a credential that has expired since does not outlive a sign-out', () => {
  const renewal = write([session('sid', '1', { expires: PAST })], [session('sid', '1', { expires: FUTURE })]);
  expect(run(holding([], 1), renewal)).toMatchObject({ values: {}, refused: 1 });
});

test('M7: a new token is refused when the sign-in that it grew from is gone', () => {
  const change = write([session('sid', '1')], [entry('access_token', 't')], { epoch: 1 });
  expect(run(holding([], 1), change).values).toEqual({});
});

test('D4: past a limit only the item that does not fit is refused, and what shrinks still goes', () => {
  const base = [entry('old', 'x'.repeat(500))];
  const change = write(base, [session('sid', '1'), entry('large', 'x'.repeat(5000)), entry('old', '')]);
  expect(run(holding(base), change, 1000)).toEqual({ values: { sid: '1', old: '' }, refused: 0, tooLarge: 1 });
});

test("H1: a visitor's cookie is no sign-in until a login promotes it, and a logout ends that", () => {
  const state = holding([]);
  const visitor = session('sid', 'visitor');
  const steps = [
    write([], [visitor]),
    write([visitor], [], { action: 'login' }),
    write([visitor], [session('sid', 'rotated')]),
    { ...write([session('sid', 'rotated')], []), kind: 'sign-out', action: 'logout' },
  ];
  expect(steps.map((change) => run(state, change) && state.hasLogin(NOW))).toEqual([false, true, true, false]);
});

test("H1 H2: the owner's sign-out takes only credentials, and an import replaces them whole", () => {
  const start = () => holding([session('sid', '1'), entry('access_token', 't'), cookie('theme', 'dark')]);
  const act = (state, make) => run(state, { id: 'id', site: 'app.test', ...make(state) }).values;
  expect(act(start(), signOutOf(['*']))).toEqual({ theme: 'dark' });
  expect(act(start(), importItems([session('remember', 'r')]))).toEqual({ remember: 'r', theme: 'dark' });
});
