import { expect, test } from 'vitest';
import { exchangeOf } from '../../agent/sync/capture/exchange.ts';

/** Reads hops written as `METHOD path status [location]`, the first with a body. */
function read(hops, body = '') {
  return hops.split(' > ').reduce((previous, hop, at) => {
    const [method, path, status, location] = hop.split(' ');
    const responseHeaders = location ? [['location', location]] : [];
    const report = {
      url: `https://app.test${path}`,
      method,
      status: Number(status),
      isNavigation: true,
      startedAt: 0,
      body: at ? '' : body,
      requestHeaders: [],
      responseHeaders,
    };
    return exchangeOf(report, 0, previous);
  }, undefined);
}

test.each([
  ['POST /accounts/logout/ 302 /login', '', true],
  ['GET /users/sign_out 200', '', true],
  ['POST /api/userLogOut 204', '', true],
  ['GET /wp-login.php?action=logout 302 /', '', true],
  ['DELETE /session 204', '', true],
  ['POST /account 200', '{"intent":["logout"]}', true],
  ['POST /account 200', '{"commit":["Sign out"]}', true],
  ['POST /graphql 200', '{"query":"mutation SignOut { signOut }"}', true],
  ['DELETE /api/sessions/current 204', '', true],
  ['DELETE /account/sessions/5 204', '', false],
  ['DELETE /api/tokens/3 204', '', false],
  ['GET /login?next=/logout 200', '', false],
  ['GET /blog/catalog-outlet 200', '', false],
  ['POST /comments 200', '{"text":["how do I log out of this thing"]}', false],
])('M5: %s %s is a logout: %s', (hops, body, expected) => expect(read(hops, body).logout).toBe(expected));

test.each([
  ['GET /api/me 401', true],
  ['POST /token 400', true],
  ['GET /inbox 302 /users/sign_in', true],
  ['GET /inbox 302 /login > GET /login 200', true],
  ['GET /login 200', false],
  ['GET /api/me 500', false],
  ['POST /logout 401', false],
  ['POST /logout 302 /login > GET /login 200', false],
])('M10: %s is a refusal: %s', (hops, expected) => expect(read(hops).refused).toBe(expected));

const FORM = '{"user_name":["ada"],"password":["x"]}';

test.each([
  // As Gitea 1.25 answers: visitors get an HttpOnly session on their way to the login page, which must not count.
  ['GET /user/settings 303 /user/login', '', 'no'],
  ['GET /user/settings 303 /user/login > GET /user/login 200', '', 'no'],
  ['POST /user/login 303 /user/settings', FORM, 'confirmed'],
  ['POST /user/login 303 /user/two_factor', FORM, 'failed'],
  ['POST /user/two_factor 303 /', '{"passcode":["123456"]}', 'confirmed'],
  ['POST /login 302 /login', FORM, 'failed'],
  ['POST /api/sign-in/email 401', FORM, 'failed'],
  ['POST /api/sign-in/email 200', FORM, 'likely'],
  ['GET /login 302 https://id.test/oauth/authorize', '', 'failed'],
  ['GET /callback?code=abc 302 /', '', 'likely'],
  ['GET /?code=abc&state=x7Gq 200', '', 'likely'],
  ['POST /auth/v1/verify 200', '{}', 'likely'],
  ['POST /api/verifyOtp 200', '{}', 'likely'],
  ['GET /login?next=/inbox 200', '', 'no'],
  ['GET /sale?code=SUMMER 200', '', 'no'],
  ['GET /stores?code=90210&state=CA 200', '', 'no'],
  ['GET /support?ticket=4711 200', '', 'no'],
  ['POST /api/errors 200', '{}', 'no'],
  ['POST /captcha/verify 200', '{}', 'no'],
  ['POST /items/9c2fa1/footprint 200', '{}', 'no'],
])('H1: %s %s is a login: %s', (hops, body, expected) => expect(read(hops, body).login).toBe(expected));
