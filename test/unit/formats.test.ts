import { describe, expect, test } from 'vitest';
import { writeCookiesTxt } from '../../shared/formats/cookies-txt.ts';
import { MAX_IMPORT_BYTES, UnreadableFile } from '../../shared/formats/imported.ts';
import { writeState } from '../../shared/formats/playwright.ts';
import { readImport } from '../../shared/formats/read-import.ts';

const now = Date.UTC(2030, 0);
const IN_2035 = 2_051_222_400;
const read = (file, sites = []) => {
  const text = typeof file === 'string' ? file : JSON.stringify(file);
  return readImport(new TextEncoder().encode(text), { now, sites });
};
const cookie = (fields = {}) => ({ name: 'n', value: 'secret', domain: 'a.test', path: '/', ...fields });
const plain = { kind: 'cookie', ...cookie(), httpOnly: false, secure: false };

describe('H2 cookies in JSON', () => {
  test.each([
    [{ expires: -1 }, {}],
    [{ expires: 0 }, {}],
    [{ expires: IN_2035, session: true }, {}],
    [{ expirationDate: IN_2035 + 0.5 }, { expires: IN_2035 + 0.5 }],
    [{ expires: IN_2035 * 1000 }, { expires: IN_2035 }],
    [{ expires: 13_695_696_000_000_000 }, { expires: IN_2035 }],
    [{ expires: '2035-01-01T00:00:00.000Z' }, { expires: IN_2035 }],
    [{ sameSite: null }, {}],
    [{ sameSite: 'unspecified' }, {}],
    [{ sameSite: 'no_restriction' }, {}],
    [
      { sameSite: 'no_restriction', secure: true },
      { sameSite: 'None', secure: true },
    ],
    [
      { sameSite: 'STRICT', HttpOnly: 'true' },
      { sameSite: 'Strict', httpOnly: true },
    ],
    [{ hostOnly: false }, { domain: '.a.test' }],
    [{ hostOnly: true, domain: '.A.test' }, {}],
    [{ domain: '.bücher.test' }, { domain: '.xn--bcher-kva.test' }],
    [{ domain: '.127.0.0.1' }, { domain: '127.0.0.1' }],
    [
      { domain: undefined, path: undefined, url: 'https://a.test/x/y' },
      { path: '/x/', secure: true },
    ],
  ])('%j is read as %j', (given, expected) => {
    expect(read([cookie(given)])).toMatchObject({ items: [{ ...plain, ...expected }], skipped: [] });
    expect(read({ cookies: [cookie(given)] }).items).toEqual([{ ...plain, ...expected }]);
  });

  test.each([
    [{ partitionKey: 'https://b.test' }, true],
    [{ partitionKey: 'https://b.test', _crHasCrossSiteAncestor: false }, false],
    [{ partitionKey: { topLevelSite: 'https://b.test', hasCrossSiteAncestor: false } }, false],
    [{ partitionKey: { sourceOrigin: 'https://b.test', hasCrossSiteAncestor: true } }, true],
  ])('the partition %j belongs to its top-level site', (given, hasCrossSiteAncestor) => {
    const { items } = read([cookie({ secure: true, ...given })], ['b.test']);
    expect(items).toMatchObject([{ partitionKey: { topLevelSite: 'https://b.test', hasCrossSiteAncestor } }]);
  });

  test.each([
    { name: '__Host-x', secure: true, domain: '.a.test' },
    { name: '__Secure-x' },
    { value: 'secret;x' },
    { value: 'secret'.repeat(700) },
    { domain: '.co.uk' },
    { partitionKey: 'https://b.test' },
    { expires: 1 },
    { expires: '01/02/2035' },
    { sameSite: 'secret' },
    { value: 7 },
  ])('one bad cookie (%#) is named without its value, and the others arrive', (fault) => {
    const { items, skipped } = read([cookie({ name: 'a' }), cookie(fault), cookie({ name: 'b' })]);
    expect(items.map(({ name }) => name)).toEqual(['a', 'b']);
    expect(skipped).toMatchObject([{ what: expect.stringContaining('cookie number 2') }]);
    expect(JSON.stringify(skipped)).not.toContain('secret');
  });
});

describe('H2 state files', () => {
  const localStorage = [
    { name: '__proto__', value: '' },
    { name: '', value: 'half \ud83c of a pair' },
  ];

  test('local storage is exact, and every other part is named', () => {
    const origins = [{ origin: 'http://a.test:81', localStorage, sessionStorage: [{}], indexedDB: [{}], opfs: [{}] }];
    const { items, skipped } = read({ origins: [...origins, { origin: 'file://' }], credentials: [{}] });
    expect(items).toEqual(localStorage.map((entry) => ({ kind: 'entry', storageKey: 'http://a.test:81/', ...entry })));
    expect(skipped.map(({ what }) => what).join()).toMatch(
      /passkeys.*IndexedDB.*sessionStorage.*files.*origin number 2/,
    );
  });

  test('an export reads back as it was, but for local storage in a partition', () => {
    const partitionKey = { topLevelSite: 'https://a.test', hasCrossSiteAncestor: false };
    const entries = localStorage.map((entry) => ({ kind: 'entry', storageKey: 'https://a.test/', ...entry }));
    const items = [plain, { ...plain, secure: true, sameSite: 'None', expires: IN_2035, partitionKey }, ...entries];
    const { text, skipped } = writeState([...items, { ...entries[0], storageKey: 'https://a.test/^0https://b.test' }]);
    expect(read(text).items).toEqual(items);
    expect(skipped).toHaveLength(1);
  });
});

describe('H2 cookies.txt', () => {
  test.each([
    ['\ufeffa.test\tFALSE\t/\tFALSE\t0\tn\tsecret\r\n', {}],
    ['#HttpOnly_a.test\ttrue\t/\ttrue\t\tn\tsecret', { domain: '.a.test', httpOnly: true, secure: true }],
    ['.a.test\tFALSE\t/\tFALSE\t-1\tn\t', { domain: '.a.test', value: '' }],
    ['a.test\tFALSE\t/\tFALSE\t0\tn', { value: '' }],
    ['a.test\tFALSE\t/\tFALSE\t0\t\tsecret', { name: '' }],
    ['a.test  FALSE   /  FALSE 2051222400000 n  two  words', { expires: IN_2035, value: 'two  words' }],
    ['\0\0a.test\tFALSE\t/\tFALSE\t0\tn\t"quoted"', { value: '"quoted"' }],
    ['a.test\tFALSE\t/\tFALSE\t0\tn\t"{""a"": 1}"', { value: '{"a": 1}' }],
  ])('%j', (text, expected) => {
    expect(read(text).items).toEqual([{ ...plain, ...expected }]);
  });

  test('a comment is passed over, and a bad line is named by its number', () => {
    const line = 'a.test\tFALSE\t/\tFALSE\t0\tn\tsecret';
    const { items, skipped } = read(`#${line}\n\n${line}\tmore\n${line}`);
    expect(items).toEqual([plain]);
    expect(skipped).toEqual([{ what: 'line 3', reason: 'it is not the seven fields of a cookie' }]);
  });

  test('an export counts what the format cannot hold', () => {
    const kept = { ...plain, domain: '.a.test', httpOnly: true, expires: IN_2035 + 0.9 };
    const { text, skipped } = writeCookiesTxt([kept, { ...plain, value: 'a\tb' }, { ...plain, partitionKey: {} }]);
    expect(text).toBe(`# Netscape HTTP Cookie File\n#HttpOnly_.a.test\tTRUE\t/\tFALSE\t${IN_2035}\tn\tsecret\n`);
    expect(skipped).toHaveLength(2);
  });
});

describe('H2 password CSV', () => {
  const login = { realm: 'https://a.test/', url: 'https://a.test/in', username: 'ada', password: ' 0,"7 ', scheme: 0 };

  test.each([
    'name,url,username,password,note\nA,https://a.test/in?next=1,ada," 0,""7 "',
    '\ufeff"URL";"User Name";"Password"\r\n\r\n;;\r\nHTTPS://A.test/in;ada;" 0,""7 "\r\n',
    'My passwords\nsep=\t\nTitle\tUrl\tUsername\tPassword\nA\ta.test/in\tada\t 0,"7 ',
    'url, username, password\nhttps://a.test/in, ada, " 0,""7 "',
  ])('%j gives the password exactly', (text) => {
    expect(read(text)).toMatchObject({ passwords: [login], skipped: [] });
  });

  test.each(['url, username, password, note', 'url, username, password,"note"'])(
    'under %j a quoted note with no space before it stays out of the password',
    (header) => {
      expect(read(`${header}\na.test, ada, secret,"First line\nSecond, line"\nb.test, bo, other,`)).toMatchObject({
        passwords: [
          { username: 'ada', password: 'secret', note: 'First line\nSecond, line' },
          { username: 'bo', password: 'other', note: '' },
        ],
        skipped: [],
      });
    },
  );

  test.each(['url, username, password, note\na.test, ada, se,cret', 'url,username,password\na.test, ada, secret'])(
    '%j can be read in two ways, and is skipped by its line',
    (text) => {
      expect(read(text)).toMatchObject({
        passwords: [],
        skipped: [{ what: 'line 2', reason: expect.stringMatching(/spaced/) }],
      });
    },
  );

  test('a login with several addresses gives a password for each, and a realm means HTTP authentication', () => {
    const bitwarden = read(
      'login_uri,login_username,login_password\n"https://a.test/?x=1,2,androidapp://c.d,b.test",u,p',
    );
    expect(bitwarden.passwords.map(({ realm }) => realm)).toEqual(['https://a.test/', 'https://b.test/']);
    const firefox = read('url,username,password,httpRealm\nhttp://a.test:81,,p,Staff');
    expect(firefox.passwords).toMatchObject([{ realm: 'http://a.test:81/Staff', scheme: 1, username: '' }]);
  });

  test('rows that give no password are named by their first line', () => {
    const rows = ['https://a.test,u,p,"two\nlines"', 'android://x@com.a.test/,u,secret', 'https://b.test,u,'];
    const { passwords, skipped } = read(
      ['url,username,password,note', ...rows, 'c.test,u,se,cr,et', 'd.test,u,"secret\n'].join('\n'),
    );
    expect(passwords).toMatchObject([{ note: 'two\nlines' }]);
    expect(skipped.map(({ what }) => what)).toEqual(['line 4', 'line 5', 'line 6', 'line 7 and all after it']);
  });
});

test.each([
  ['encrypted bytes', Uint8Array.of(0xc3, 0x28, 0xff), /encrypted/],
  ['encrypted JSON', '{"encrypted": true, "data": "secret"}', /is encrypted/],
  ['other JSON', '{"secret": 1}', /holds no cookies/],
  ['broken JSON', '{\n"cookies": [secret', /JSON is broken/],
  ['prose', 'a secret letter', /neither cookies nor/],
  ['two password columns', 'url,username,password,login_password', /two columns for the password/],
  ['an empty file', '', /is empty/],
  ['a huge file', new Uint8Array(MAX_IMPORT_BYTES + 1), /larger than 256 MiB/],
])('H2 %s is refused with its cause, and nothing of it is quoted', (_, file, cause) => {
  const attempt = () => readImport(typeof file === 'string' ? new TextEncoder().encode(file) : file, { now });
  expect(attempt).toThrow(UnreadableFile);
  expect(attempt).toThrow(cause);
  expect(attempt).not.toThrow(/secret/);
});
