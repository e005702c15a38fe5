import { expect, test } from 'vitest';
import { isCredential } from '../../shared/model/credential.ts';
import { fingerprint } from '../../shared/model/fingerprint.ts';
import { siteOf } from '../../shared/model/item.ts';
import { NamedHost } from '../../shared/model/named-host.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { siteOfHost } from '../../shared/model/site.ts';
import { cookie, entry, session } from '../simulation/fake-chrome.ts';

const JWT = 'eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEifQ.c2lnbmF0dXJl';

test.each([
  'sid',
  'connect.sid',
  'PHPSESSID',
  'sessionid',
  '__Secure-1PSID',
  'logged_in',
  'remember_me',
  'authjs.session-token.1',
  'jwt',
  '_garden_session',
  '_gateway_session',
  'sentrysid',
  'amp_session',
])('M1: the cookie %s is a credential by its name', (name) => expect(isCredential(cookie(name, 'x'))).toBe(true));

test.each(['theme', 'author', 'sidebar', 'lesson'])(
  'M1: the cookie %s is a credential only if it is HttpOnly',
  (name) => {
    expect([cookie(name, 'x'), session(name, 'x')].map(isCredential)).toEqual([false, true]);
  },
);

test.each([
  ...[
    'csrftoken',
    'XSRF-TOKEN',
    '__Host-authjs.csrf-token',
    'authjs.pkce.code_verifier',
    'authjs.state',
    'authjs.callback-url',
  ],
  ...[
    '_ga_X1',
    '_hjSession_1',
    '__cf_bm',
    'cf_clearance',
    'aws-waf-token',
    'AWSALBCORS',
    'ARRAffinity',
    'gitea_flash',
    'redirect_to',
  ],
])('M1: the cookie %s is never a credential', (name) => expect(isCredential(session(name, 'x'))).toBe(false));

test.each([
  ['access_token', 'abc', true],
  ['sb-app-auth-token', '{"refresh_token":"r"}', true],
  ['user', JWT, true],
  ['persist:root', JSON.stringify({ login: JSON.stringify({ token: 'abc' }) }), true],
  ['persist:auth', JSON.stringify({ login: JSON.stringify({ token: null }) }), false],
  ['access_token', '', false],
  ['token', 'null', false],
  ['token_expires_at', '1893456000000', false],
  ['lock:sb-app-auth-token', 'tab-1', false],
  ['__storage_test__', JWT, false],
  ['theme', 'dark', false],
  ...[
    'jwt',
    'userjwt',
    'connect.sid',
    'myAppJWT',
    'jwt_k3x9q0z7w2',
    'oAuth2Data',
    'auth0cache',
    'web3auth',
    'b2cAuthResult',
    'o365auth',
    'myK8sAuthData',
    'wpjwtauth',
    'firebase:authUser:AIzaSyB3x',
  ].map((name) => [name, 'abc', true]),
  ...[
    'k3jwt9x0qzp',
    'wqjwtrpzmxa',
    'x9k2q3p7sid',
    '-NxJwT4bQ9zLm2Kd7Rta',
    '01HJWT3K9ZQ4X7M2B8D5F6G0AB',
    'draft:7authx2k9qp',
  ].map((name) => [name, 'abc', false]),
])('M1: the entry %s = %s is a credential: %s', (name, value, expected) =>
  expect(isCredential(entry(name, value))).toBe(expected),
);

test.each([
  ['.www.example.co.uk', 'example.co.uk'],
  ['ada.github.io', 'ada.github.io'],
  ['localhost', 'localhost'],
  ['127.0.0.1', '127.0.0.1'],
  ['[::1]', '[::1]'],
])('the site of %s is %s', (host, site) => expect(siteOfHost(host)).toBe(site));

test('partitioned data belongs to its top-level site, and what is no web site has none', () => {
  const partitionKey = { topLevelSite: 'https://shop.test', hasCrossSiteAncestor: true };
  const under = (storageKey) => ({ ...entry('a', 'b'), storageKey });
  const items = [
    cookie('a', 'b', { partitionKey }),
    ...['https://app.test/^0https://shop.test', 'chrome-extension://abc/', 'https://app.test/^1123^2456'].map(under),
  ];
  expect(items.map(siteOf)).toEqual(['shop.test', 'shop.test', undefined, undefined]);
});

test('H1: a site can be typed as a host or pasted as an address', () => {
  expect(
    [' GitHub.com ', 'https://gist.github.com/ada?x=1', '.github.com', 'www.github.com/'].map(
      (typed) => new NamedHost(typed).site,
    ),
  ).toEqual(Array(4).fill('github.com'));
});

test('X3: subdomains and frames under an excluded host are excluded, and look-alikes are not', () => {
  const neverSync = new NeverSync(['bank.test']);
  const on = (domain) => neverSync.excludes(cookie('sid', '1', { domain }));
  expect(
    ['.ampcode.com', 'a.b.onamp.dev', 'ampcode.com.', 'www.bank.test', 'notampcode.com', 'localhost'].map(on),
  ).toEqual([true, true, true, true, false, false]);
  expect(neverSync.excludesStorageKey('https://app.test/^0https://ampcode.com')).toBe(true);
  expect(neverSync.excludes(cookie('amp_profile_session', '1'))).toBe(true);
});

test('L2: values that differ only in an unpaired surrogate have different fingerprints', () => {
  expect(fingerprint('\ud83c'.repeat(40))).not.toBe(fingerprint('\ud83d'.repeat(40)));
});
