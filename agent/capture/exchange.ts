import type { ResponseReport } from '../chrome/watcher-script.ts';
import { type Exchange, wordsOf } from '../replica/burst.ts';

const LOGOUT = /(?<![a-z])(?:log|sign)[-_ ]?(?:out|off)(?![a-z])|end[-_]?session/i;
const LOGIN = /(?<![a-z])(?:log|sign)[-_ ]?(?:in|on)(?![a-z])|authenticate|authorize|sessions?\/new/i;
const LOGIN_STEP = /2fa|mfa|otp|two[-_]?factor|challenge|verify|error/i;
const PASSWORD_FIELD = /pass(?:word|wd|code)?\]?"\s*:|pass(?:word|wd|code)?(?:%5D)?=|"pwd"|name="password"/i;
/** Parameters that say where to go afterwards, not what is being done. */
const DESTINATION = /next|redirect|return|continue|callback|goto|from|dest|referr?er|lang|locale|utm_/i;
const REFUSING_STATUS = [400, 401, 403];

/** `userLogout` says it as clearly as `user_logout`. */
const apart = (text: string) => text.replace(/([a-z])([A-Z])/g, '$1 $2');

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

function loginOf(report: ResponseReport, url: URL, redirect: URL | undefined, previous?: Exchange): Exchange['login'] {
  const hasPassword = PASSWORD_FIELD.test(report.body);
  const isAtLogin = LOGIN.test(apart(url.pathname));
  const submits = report.method !== 'GET' || parametersOf(url).length > 0;
  const isCallback =
    url.searchParams.has('code') || url.searchParams.has('ticket') || report.body.includes('SAMLResponse');
  const isAttempt =
    hasPassword || isCallback || (isAtLogin && (submits || !!redirect)) || (submits && LOGIN_STEP.test(url.pathname));
  if (!isAttempt) return previous?.login === 'likely' || previous?.login === 'confirmed' ? 'likely' : 'no';
  const goesOn =
    redirect && (LOGIN.test(apart(redirect.pathname)) || LOGIN_STEP.test(redirect.pathname + redirect.search));
  if (report.status >= 400 || goesOn) return 'failed';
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

  const logout =
    LOGOUT.test(asked) ||
    formSaysLogout(report.body) ||
    (report.method === 'DELETE' && /session|login|token/i.test(url.pathname)) ||
    headerValues(report.responseHeaders, 'clear-site-data').some((types) => /cookies|storage|\*/.test(types));
  const afterLogout = logout || !!previous?.afterLogout;
  const login = afterLogout ? 'no' : loginOf(report, url, redirect, previous);
  const sentToLogin = !!redirect && LOGIN.test(apart(redirect.pathname));
  const refused = !afterLogout && (REFUSING_STATUS.includes(report.status) || sentToLogin || !!previous?.refused);
  const isPoll =
    report.method === 'GET' && !report.isNavigation && !/token|auth|session/i.test(url.pathname) && !LOGIN.test(asked);

  const others = report.requestHeaders.flatMap(([name, value]) => (name === 'cookie' ? [] : [value]));
  const form = /^[\w%.[\]-]+=/.test(report.body) ? [...new URLSearchParams(report.body).values()] : [report.body];
  return {
    startedAt: report.startedAt,
    answeredAt: now,
    cookies: new Set(headerValues(report.requestHeaders, 'cookie').flatMap((header) => header.split('; '))),
    words: new Set(wordsOf([...url.searchParams.values(), ...others, ...form].join(' '))),
    logout,
    afterLogout,
    refused,
    login,
    mayIssueToken: report.status < 400 && !afterLogout && !isPoll,
  };
}
