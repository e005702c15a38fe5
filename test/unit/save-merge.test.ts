import { expect, test } from 'vitest';
import { noKindTotals } from '../../shared/merge/save-limits.ts';
import { mergeSave } from '../../shared/merge/saves.ts';
import { siteOfPatterns, syncablePart, unitKey } from '../../shared/merge/units.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { password, siteData } from '../support/units.ts';

const change = (content, version, bases = ['']) => ({ key: unitKey(content), content, version, bases });
const deletion = (content, version, bases) => ({ ...change(content, version, bases), content: null });

function profile(quota = { bytes: 1000, units: 10 }) {
  const current = new Map();
  return (...changes) => {
    const context = {
      current,
      quota,
      neverSync: new NeverSync(),
      kindTotals: noKindTotals(),
      hasChunk: (id) => !id.startsWith('0'),
    };
    const { put, outcomes } = mergeSave(changes, context);
    for (const unit of put) current.set(unit.key, unit);
    return outcomes.map(({ verdict, version }) => `${verdict} ${version}`.trim());
  };
}

test('S3 S4 the first save of a site wins, and the loser still saves its other sites', () => {
  const save = profile();
  save(change(siteData('a.test'), 'A'));
  expect(save(change(siteData('a.test'), 'B'), change(siteData('b.test'), 'C'))).toEqual(['lost A', 'accepted C']);
  expect(save(change(siteData('a.test'), 'D', ['A']))).toEqual(['accepted D']);
});

test('D1 a retry is applied once, and a save whose answer was lost is a base for the next', () => {
  const save = profile();
  save(change(siteData('a.test'), 'A'));
  expect(save(change(siteData('a.test'), 'A'))).toEqual(['accepted A']);
  expect(save(change(siteData('a.test'), 'A2', ['', 'A']))).toEqual(['accepted A']);
  expect(save(change(siteData('a.test', { chunk: 'b'.repeat(64) }), 'B', ['', 'A']))).toEqual(['accepted B']);
});

test('S5 a deleted password stays deleted, until an orb that knows so saves it again', () => {
  const save = profile();
  save(change(password('1'), 'A'));
  save(deletion(password('1'), 'B', ['A']));
  expect(save(change(password('2'), 'C', ['A']))).toEqual(['lost B']);
  expect(save(change(password('1'), 'D'))).toEqual(['lost B']);
  expect(save(change(password('1'), 'E', ['B']))).toEqual(['accepted E']);
});

test('S5 two orbs that save the same password have no conflict', () => {
  const save = profile();
  save(change(password('1'), 'A'));
  expect(save(change(password('1'), 'B'))).toEqual(['accepted A']);
});

test('D4 only the site that is past a limit is refused, and one that shrinks always fits', () => {
  const quota = { bytes: 1000, units: 10 };
  const save = profile(quota);
  const sized = (site, size) => change(siteData(site, { size }), site);
  expect(save(sized('a.test', 600), sized('b.test', 600), sized('c.test', 300))).toEqual([
    'accepted a.test',
    'too_large',
    'accepted c.test',
  ]);
  quota.bytes = -1;
  expect(save(change(siteData('a.test', { size: 500 }), 'B', ['a.test']))).toEqual(['accepted B']);
});

test.each([
  ['a path that leaves the folder', siteData('a.test', { path: 'IndexedDB/../../Preferences' })],
  ['an absolute path', siteData('a.test', { path: '/etc/passwd' })],
  ["another site's bucket", { ...siteData('b.test'), site: 'a.test' }],
  ['a block outside its chunk', { ...siteData('a.test'), chunks: [] }],
  ['X3 a never-sync site', siteData('ampcode.com')],
  ['X3 a never-sync password', password('1', 'https://x.onamp.dev')],
])('%s is refused', (_, content) => {
  expect(profile()(change(content, 'A'))).toEqual(['invalid']);
});

test('S7 a site whose chunk is missing is not committed', () => {
  expect(profile()(change(siteData('a.test', { chunk: '0'.repeat(64) }), 'A'))).toEqual(['incomplete']);
});

test('X3 a never-sync host is taken out of the site to which it belongs', () => {
  const rules = ['https://in.a.test:443,*', '[*.]out.a.test,*'].map((patterns) => ({
    type: 'popups',
    patterns,
    setting: 1,
  }));
  const kept = syncablePart({ kind: 'permissions', site: 'a.test', rules }, new NeverSync(['out.a.test']));
  expect(kept.rules).toEqual([rules[0]]);
  expect(
    ['*,*', 'chrome://x/,*', 'https://w.test:443,https://[*.]top.test', '*,[*.]top.test'].map(siteOfPatterns),
  ).toEqual([undefined, undefined, 'top.test', 'top.test']);
});
