import { hostOfUrl } from '../../../shared/model/site.ts';
import type { ResponseReport } from '../../chrome/watcher-script.ts';
import { type Exchange, wordsOf } from '../replica/evidence/burst.ts';
import { addressOf } from '../replica/evidence/request.ts';

const LOGOUT = /(?<![a-z])(?:log|sign)[-_ ]?(?:out|off)(?![a-z])|end[-_]?session/i;
const LOGIN = /(?<![a-z])(?:log|sign)[-_ ]?(?:in|on)(?![a-z])|authenticate|authorize|sessions?\/new/i;
const SECOND_FACTOR = /(?<![a-z\d])(?:2fa|mfa|t?otp|two[-_ ]?factor)(?![a-z\d])/i;
/** Captchas and payments are verified too, so these words need one of `SIGNING_IN` beside them. */
const CHECK = /challenge|verify/i;
const SIGNING_IN = /auth|log.?in|sign.?in|session|callback|sso|oidc|(?<![a-z])cb$/i;
/** Codes for a voucher or a country are shorter. */
const ISSUED_CODE = /^(?=.*\d)(?=.*[a-z])\S{20,}$/;
const OWN_SESSION = /(?:sessions?|login|tokens?)(?:\/(?:current|me|self))?(?:\/|\.json)?$/i;
const STATIC_FILE = /\.(?:svg|png|gif|jpe?g|webp|m?js|css|map|json|html?)$/i;
const PASSWORD_FIELD =
  /pass(?:word|wd|code)?\]?"\s*:|pass(?:word|wd|code)?(?:%5D)?=|"pwd"|name="password"|"authenticatorData"/i;
/** Parameters that say where to go afterwards, not what is being done. */
const DESTINATION = /next|redirect|return|continue|callback|goto|from|dest|referr?er|lang|locale|utm_/i;
/** A path may be the secret of a sign-in link. */
const SECRET_IN_PATH = /[\w-]{16,}|magic|link|invit|confirm|token/i;
const REFUSING_STATUS = [400, 401, 403];

/** `userLogout` says it as clearly as `user_logout`. */
const apart = (text: string) => text.replace(/([a-z])([A-Z])/g, '$1 $2');

export const isLoginAddress = (url: string) => LOGIN.test(apart(new URL(url).pathname));

const parametersOf = (url: URL) => [...url.searchParams].filter(([name]) => !DESTINATION.test(name));

/** A field that is named so or has just that value, or a GraphQL mutation. A text that mentions the word is not. */
function formSaysLogout(body: string): boolean {
  const terms = [...body.matchAll(/(?:^|["=&])([\w -]{6,24})(?=$|["=&])|mutation\b([^("]{1,80})/g)];
  return terms.some(([, field, mutation]) =>
    field && field.split(' ').length <= 2 ? LOGOUT.test(apart(field)) : LOGOUT.test(apart(mutation ?? '')),
  );
}

export function headerValues(headers: readonly [string, string][], wanted: string): string[] {
  return headers.flatMap(([name, value]) => (name === wanted ? [value] : []));
}

function isCallback({ body }: ResponseReport, { searchParams, pathname }: URL): boolean {
  const code = searchParams.get('code') ?? searchParams.get('ticket');
  if (!code) return body.includes('SAMLResponse');
  const hasState = (searchParams.get('state') ?? '').length > 2;
  return hasState || SIGNING_IN.test(pathname) || ISSUED_CODE.test(code) || code.startsWith('ST-');
}

const isLoginStep = (path: string) => SECOND_FACTOR.test(apart(path)) || (CHECK.test(path) && SIGNING_IN.test(path));

/** Where a site sends someone whose login is not complete. */
function asksForMore({ pathname, search }: URL): boolean {
  const target = apart(pathname + search);
  return LOGIN.test(apart(pathname)) || SECOND_FACTOR.test(target) || CHECK.test(target) || /error/i.test(target);
}

/** A number in the query only keeps caches out of the way. */
function presentsOnlyCookies({ method, body, isNavigation, requestHeaders }: ResponseReport, url: URL): boolean {
  const hasNoBody = method === 'GET' || (!isNavigation && ['', '""', '{}'].includes(body));
  const hasNoQuery = parametersOf(url).every(([name, value]) => /^[\d.]*$/.test(value || name));
  const hasNoHeader = requestHeaders.every(([name]) => name === 'cookie' || /csrf|xsrf/.test(name));
  return hasNoBody && hasNoQuery && hasNoHeader && !SECRET_IN_PATH.test(url.pathname);
}

function loginOf(report: ResponseReport, url: URL, redirect: URL | undefined, previous?: Exchange): Exchange['login'] {
  const hasPassword = PASSWORD_FIELD.test(report.body);
  const isAtLogin = LOGIN.test(apart(url.pathname));
  const submits = report.method !== 'GET' || parametersOf(url).length > 0;
  const isAttempt =
    hasPassword ||
    isCallback(report, url) ||
    (isAtLogin && (submits || !!redirect)) ||
    (submits && isLoginStep(url.pathname));
  if (!isAttempt) return previous?.login === 'likely' || previous?.login === 'confirmed' ? 'likely' : 'no';
  if (report.status >= 400 || (redirect && asksForMore(redirect))) return 'failed';
  return hasPassword && redirect ? 'confirmed' : 'likely';
}

/** Reads the evidence in one hop of a request. `previous` is the hop that redirected to it. */
export function exchangeOf(report: ResponseReport, now: number, previous?: Exchange): Exchange {
  const url = new URL(report.url);
  const [location] =
    report.status >= 300 && report.status < 400 ? headerValues(report.responseHeaders, 'location') : [];
  const redirect = location && URL.canParse(location, url) ? new URL(location, url) : undefined;
  const asked = apart(
    [
      url.pathname,
      ...parametersOf(url)
        .flat()
        .filter((term) => term.length < 24),
    ].join(' '),
  );

  const isAsset = report.method === 'GET' && !report.isNavigation && STATIC_FILE.test(url.pathname);
  const logout =
    (LOGOUT.test(asked) && !isAsset) ||
    formSaysLogout(report.body) ||
    (report.method === 'DELETE' && OWN_SESSION.test(url.pathname)) ||
    headerValues(report.responseHeaders, 'clear-site-data').some((types) => /cookies|storage|\*/.test(types));
  const afterLogout = logout || !!previous?.afterLogout;
  const login = afterLogout ? 'no' : loginOf(report, url, redirect, previous);
  const sentToLogin = !!redirect && LOGIN.test(apart(redirect.pathname));
  const refused = !afterLogout && (REFUSING_STATUS.includes(report.status) || sentToLogin || !!previous?.refused);
  const followsLogin = previous?.login === 'confirmed' || (previous?.login === 'likely' && !previous.awaitsPage);
  const isPoll =
    report.method === 'GET' && !report.isNavigation && !/token|auth|session/i.test(url.pathname) && !LOGIN.test(asked);

  const others = report.requestHeaders.flatMap(([name, value]) => (name === 'cookie' ? [] : [value]));
  const form = /^[\w%.[\]-]+=/.test(report.body) ? [...new URLSearchParams(report.body).values()] : [report.body];
  return {
    startedAt: report.startedAt,
    answeredAt: now,
    address: addressOf(report.method, url, report.body),
    hosts: [...new Set([url.hostname, hostOfUrl(report.initiator ?? '') ?? url.hostname])],
    isNavigation: report.isNavigation,
    succeeded: report.status < 400,
    cookies: new Set(headerValues(report.requestHeaders, 'cookie').flatMap((header) => header.split('; '))),
    words: new Set(wordsOf([...url.searchParams.values(), ...others, ...form].join(' '))),
    logout,
    afterLogout,
    refused,
    login,
    awaitsPage: report.isNavigation && login === 'likely' && !isCallback(report, url) && !followsLogin,
    isVisit:
      presentsOnlyCookies(report, url) && login === 'no' && (!redirect || sentToLogin) && (previous?.isVisit ?? true),
    mayIssueToken: report.status < 400 && !afterLogout && !isPoll,
  };
}
