import { fingerprint } from '../../../shared/model/fingerprint.ts';
import type { SignInEvidence } from '../../../shared/model/sign-in-state.ts';
import { siteOfUrl } from '../../../shared/model/site.ts';
import type { LoginForm } from '../../chrome/login-form-script.ts';
import { isLoginAddress } from './exchange.ts';

/** One visit of a tab, from the address that was asked for to the page on which it ended. */
export interface Landing {
  /** The first address, and each one to which the site or a script redirected. */
  urls: string[];
  status: number;
  form: LoginForm;
  /** The site turned down one of the page's own requests. */
  wasRefused: boolean;
  isCheck?: boolean;
}

export type PageEvidence = Omit<SignInEvidence, 'epoch' | 'loginIds' | 'keys'>;

export const pageOf = (url: string) => fingerprint(new URL(url).pathname.replace(/\/?$/, '/')).slice(0, 12);

export const asksToLogIn = ({ form, status, urls }: Landing) =>
  form === 'login' || form === 'password' || (form === 'code' && urls.length > 1) || status === 401;

/**
 * The address whose sign-in a visit tested. A redirect to another site is part of a login only if it names the way back.
 * Otherwise it is a mere link, and the visit is about the other site.
 */
function subjectOf(urls: readonly string[]): string {
  const [first = ''] = urls;
  const at = urls.findIndex((url) => siteOfUrl(url) !== siteOfUrl(first));
  if (at < 0 || siteOfUrl(urls.at(-1) ?? '') === siteOfUrl(first)) return first;
  const { search } = new URL(urls[at] ?? '');
  return search.includes(new URL(first).hostname) || /client_id=|SAMLRequest=/.test(search)
    ? first
    : subjectOf(urls.slice(at));
}

/** H6: what a visit shows of a sign-in. It is undefined for an error page, a forbidden page, or a login page that was asked for. */
export function evidenceOf(landing: Landing): PageEvidence | undefined {
  const { urls, status, form, wasRefused, isCheck } = landing;
  const [subject, last] = [subjectOf(urls), urls.at(-1) ?? ''];
  const visit = { host: new URL(subject).hostname, page: pageOf(subject), isCheck };
  if (isLoginAddress(subject)) return undefined;
  if (!asksToLogIn(landing)) {
    const isOrdinary = status < 300 && form === 'none' && !wasRefused && !isLoginAddress(last);
    return isOrdinary && siteOfUrl(last) === siteOfUrl(subject) ? { ...visit, saw: 'page' } : undefined;
  }
  // With no form, a 401 may be one area's own HTTP authentication.
  const isPasswordOnly = form !== 'login';
  if (!isCheck && isPasswordOnly && last === subject && !(form === 'password' && (wasRefused || status === 401)))
    return undefined;
  const { protocol, port } = new URL(subject);
  const formAt = { host: new URL(last).hostname, page: pageOf(last), isPasswordOnly };
  return { ...visit, saw: 'login-page', form: formAt, endpoint: { protocol, port } };
}
