import { expect, test } from 'vitest';
import { isTokenField } from '../../agent/sync/replica/evidence/tokens.ts';

test.each([
  ['refresh_token', '402817395561', true],
  ['refreshToken', 'abcdefabcdef', true],
  ['rt', '9f1c2b7a40de', true],
  ['data', 'q7Hc0ffee0123456789ab', true],
  ['autoRefresh', 'true', false],
  ['refreshInterval', '30000', false],
  ['refreshMode', 'manual', false],
  ['refresh_token', 'null', false],
  ['refresh_token_expires_at', '1799218945', false],
])('M17: %s=%s is a token: %s', (name, value, expected) => {
  expect(isTokenField({ path: '', name, value })).toBe(expected);
});
