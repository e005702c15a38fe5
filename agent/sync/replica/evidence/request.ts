import { MAX_ROUTE_TEXT } from '../../../../shared/model/renewal-routes.ts';
import type { RequestParts } from '../../../chrome/held-request.ts';
import { type Field, fieldsOf } from './tokens.ts';

/** An ID in a path differs between sessions, so it is no part of an address. */
const ID_SEGMENT = /(?<=\/)(?=[^/]*\d)[^/]{6,}/g;
const OPERATION = /"operationName"\s*:\s*"(\w+)|\bmutation\b[\s{]*(\w+)|"jsonrpc".*?"method"\s*:\s*"([\w.]+)/;
const RENEWING = /refresh|renew|(?:^|[^a-z])(?:token|rotate)$/i;
const NOT_RENEWING = /csrf|xsrf|revo[kc]|introspect|log.?out|sign.?out/i;

/** Names a kind of request, such as `POST id.example.com/oauth/token`. With GraphQL the operation is part of it. */
export function addressOf(method: string, url: URL, body = ''): string {
  const operation = OPERATION.exec(body.slice(0, 8192))?.slice(1).join('');
  const address = `${method} ${url.hostname}${url.pathname.replace(ID_SEGMENT, '*')}${operation ? `#${operation}` : ''}`;
  return address.slice(0, MAX_ROUTE_TEXT);
}

/** Whether an address ends as those of renewals usually do. */
export function looksLikeRenewal(address: string): boolean {
  const last = address.replace(/\/$|\.(?:json|php)$/, '').replace(/^.*[/#]/s, '');
  return RENEWING.test(last.replace(/([a-z])([A-Z])/g, '$1-$2')) && !mayNotRenew(address);
}

/** A logout presents the refresh token too. */
export function mayNotRenew(address: string): boolean {
  return NOT_RENEWING.test(address.slice(address.indexOf('/')));
}

function bodyFields(body: string): Field[] {
  const parts = [...body.matchAll(/; name="([^"]*)"\r\n\r\n(.*?)\r\n--/gs)].map(([, name = '', value = '']) => [
    name,
    value,
  ]);
  const pairs = /^[\w%.[\]-]+=/.test(body) ? [...new URLSearchParams(body)] : parts;
  return pairs.length > 0 ? pairs.flatMap(([name = '', value = '']) => fieldsOf(name, value)) : fieldsOf('', body);
}

/** What a request presents beside its cookies. */
export function fieldsOfRequest({ url, headers, body = '' }: RequestParts): (Field & { inHeader?: true })[] {
  const inHeaders = Object.entries(headers)
    .filter(([name]) => !/^(?:cookie|accept|user-agent|origin|referer|content-|sec-)/i.test(name))
    .flatMap(([name, value]) => fieldsOf(name, value.replace(/^[a-z-]+ /i, '')));
  return [
    ...bodyFields(body),
    ...[...new URL(url).searchParams].flatMap(([name, value]) => fieldsOf(name, value)),
    ...inHeaders.map((field) => ({ ...field, inHeader: true as const })),
  ];
}

const SPELLINGS = [
  (token: string) => token,
  encodeURIComponent,
  (token: string) => new URLSearchParams({ '': token }).toString().slice(1),
];

/** Puts a token in the place of another, in the spelling in which that is found, and never within a longer word. */
export function replaceToken(text: string, old: string, successor: string, isUrlEncoded = false): string {
  for (const spell of isUrlEncoded ? SPELLINGS.toReversed() : SPELLINGS) {
    const literal = spell(old).replace(/[^\w]/g, '\\$&');
    const replaced = text.replace(new RegExp(`(?<![\\w.~-])${literal}(?![\\w.~-])`, 'g'), () => spell(successor));
    if (replaced !== text) return replaced;
  }
  return text;
}

/** The parts of a request that differ once these tokens have been replaced. */
export function withSuccessors(request: RequestParts, successors: ReadonlyMap<string, string>): Partial<RequestParts> {
  const rewrite = (text: string, isUrlEncoded: boolean) =>
    [...successors].reduce((result, [old, next]) => replaceToken(result, old, next, isUrlEncoded), text);
  const url = request.url.replace(/\?.*/s, (query) => rewrite(query, true));
  const body = request.body && rewrite(request.body, /^[\w%.[\]-]+=/.test(request.body));
  // Chrome adds the cookies anew when the request goes out.
  const given = Object.entries(request.headers).filter(([name]) => name.toLowerCase() !== 'cookie');
  const headers = Object.fromEntries(given.map(([name, value]) => [name, rewrite(value, false)]));
  return {
    ...(url !== request.url && { url }),
    ...(body !== request.body && { body }),
    ...(given.some(([name, value]) => headers[name] !== value) && { headers }),
  };
}
