import { isCredential } from '../../../../shared/model/credential.ts';
import { ANY_ADDRESS, type RenewalRoute } from '../../../../shared/model/renewal-routes.ts';
import { type Cause, type Edit, type Exchange, wordsOf } from './burst.ts';
import { looksLikeRenewal, mayNotRenew } from './request.ts';
import { isRefreshCookie, isRefreshName, replacedTokens, tokensOf } from './tokens.ts';

const mayHaveRenewed = ({ succeeded, afterLogout, login, address }: Exchange) =>
  succeeded && !afterLogout && !mayNotRenew(address) && (login === 'no' || looksLikeRenewal(address));

function cookieRoute({ key, old }: Edit, exchange: Exchange, known: readonly RenewalRoute[]): RenewalRoute[] {
  if (!old || !mayHaveRenewed(exchange) || !exchange.cookies.has(`${old.name}=${old.value}`)) return [];
  const { address, isNavigation } = exchange;
  if (looksLikeRenewal(address)) return [{ address, key, singleUse: true }];
  const isRewritten = isNavigation || known.some((route) => route.key === key && route.address !== address);
  return [
    isRewritten ? { address: ANY_ADDRESS, key, singleUse: false } : { address, key, singleUse: isRefreshCookie(old) },
  ];
}

function tokenRoute({ key, old, item }: Edit, recent: readonly Exchange[]): RenewalRoute[] {
  // Any request may carry an access token, so where there is a refresh token, only that one tells.
  const hasRefreshToken = tokensOf(old).some(({ name }) => isRefreshName(name));
  const replaced = replacedTokens(old, item).filter(({ name }) => !hasRefreshToken || isRefreshName(name));
  const carriesOne = ({ words }: Exchange) =>
    replaced.some(({ value }) => wordsOf(value).every((word) => words.has(word)));
  const source = recent.findLast((exchange) => carriesOne(exchange) || (!hasRefreshToken && exchange.mayIssueToken));
  if (!source || !carriesOne(source) || !mayHaveRenewed(source)) return [];
  return [{ address: source.address, key, singleUse: hasRefreshToken || looksLikeRenewal(source.address) }];
}

/** The requests that have replaced a credential which they carried. `recent` are those that a script may be acting on. */
export function learnRoutes(
  edits: readonly Edit[],
  cause: Cause,
  recent: readonly Exchange[],
  known: readonly RenewalRoute[],
): RenewalRoute[] {
  return edits
    .filter(({ old, item }) => isCredential(old) && isCredential(item) && old?.value !== item?.value)
    .flatMap((edit) => {
      if (cause.by === 'response') return cookieRoute(edit, cause.exchange, known);
      return cause.by === 'page' ? tokenRoute(edit, recent) : [];
    });
}
