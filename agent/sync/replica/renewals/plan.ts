import { isCredential } from '../../../../shared/model/credential.ts';
import type { Item } from '../../../../shared/model/item.ts';
import { ANY_ADDRESS } from '../../../../shared/model/renewal-routes.ts';
import { isInScope } from '../../../../shared/model/scope.ts';
import type { HeldRequest } from '../../../chrome/held-request.ts';
import { addressOf, fieldsOfRequest, looksLikeRenewal, mayNotRenew } from '../evidence/request.ts';
import { isRefreshCookie, isRefreshName, isTokenField, isTokenName, tokensOf } from '../evidence/tokens.ts';
import { baseOf } from '../site/key-states.ts';
import type { SiteReplica } from '../site/site-replica.ts';

/** A token of the profile's that a request presents. */
interface Presented {
  site: SiteReplica;
  /** Empty if the token is not found in storage, as when the site encrypts it there. */
  key: string;
  /** What the request has. */
  sent: string;
  /** What the profile has in that place now. Undefined if the token was replaced and its successor is not there. */
  current?: string;
  kind: 'refresh' | 'other' | 'cookie';
  /** The likeliest to be the one that the request renews has the highest. */
  rank: number;
}

/** What a request renews, as far as the profile knows now. */
export interface RenewalPlan extends Omit<Presented, 'rank'> {
  address: string;
  /** The host that is asked, and the page's. */
  hosts: string[];
  /** Some orb has seen this request use its token up. */
  isSingleUse: boolean;
  /** It is a refresh token by its name, so the site may use it up at any time, whatever it has done so far. */
  isRefreshToken: boolean;
  /** The keys under which this orb has a sign-in that it keeps to itself. */
  ownKeys: string[];
  /** For each outdated token in the request, the one to send instead. */
  successors: Map<string, string>;
}

const RANK = { learned: 6, refresh: 5, refreshCookie: 4, token: 3, sessionCookie: 2, random: 1 };
const STARTS_A_SESSION = /^(?:pass(?:word|wd)?|code_verifier|otp)$/i;

function credentialsOf(site: SiteReplica): [string, Item][] {
  return [...site.keyStates.heldCredentials()];
}

function ownCredentialsOf({ keyStates }: SiteReplica): [string, Item][] {
  return [...keyStates.credentials].flatMap((key): [string, Item][] => {
    const { localOnly, chrome, server } = keyStates.get(key);
    return localOnly && chrome && isCredential(chrome) && chrome.value !== server?.item.value ? [[key, chrome]] : [];
  });
}

function presentedTokens(site: SiteReplica, fields: ReturnType<typeof fieldsOfRequest>, hosts: string[]): Presented[] {
  const stored = credentialsOf(site).flatMap(([key, item]) => tokensOf(item).map((token) => ({ key, ...token })));
  return fields.flatMap(({ name, value, inHeader }): Presented[] => {
    const held = stored.filter((token) => token.value === value);
    const place = held.find((token) => isRefreshName(token.name)) ?? held[0] ?? site.tokenHistory.find(value);
    if (!place || !isInScope(hosts, place.key)) return [];
    const current = stored.find(({ key, path }) => key === place.key && path === place.path)?.value;
    const kind = isRefreshName(name) || isRefreshName(place.name) ? 'refresh' : 'other';
    // Some sites send the refresh token in a header of every request.
    const rank = kind === 'refresh' && !inHeader ? RANK.refresh : isTokenName(place.name) ? RANK.token : RANK.random;
    return [{ site, key: place.key, sent: value, current, kind, rank }];
  });
}

/** The header shows the cookies as they were when Chrome held the request, so only their names count. */
function presentedCookies(site: SiteReplica, { headers }: HeldRequest, host: string, isUsual: boolean): Presented[] {
  const header = Object.entries(headers).find(([name]) => name.toLowerCase() === 'cookie')?.[1] ?? '';
  const names = new Set(header.split('; ').map((pair) => pair.split('=')[0]));
  return credentialsOf(site).flatMap(([key, item]): Presented[] => {
    const { chrome, provenance } = site.keyStates.get(key);
    const isSent = item.kind === 'cookie' && names.has(item.name) && isInScope([host], key);
    if (!isSent || chrome?.value !== item.value) return [];
    // A real session can be mistaken for a visitor's, and a second use of its token would end it.
    if (provenance?.visitor && !isUsual && !isRefreshCookie(item)) return [];
    const rank = isRefreshCookie(item) ? RANK.refreshCookie : RANK.sessionCookie;
    return [{ site, key, sent: item.value, current: item.value, kind: 'cookie', rank }];
  });
}

/** Undefined for a request that renews nothing of the profile's. `sites` are those of its page and of its address. */
export function planRenewal(request: HeldRequest, sites: readonly SiteReplica[]): RenewalPlan | undefined {
  const url = new URL(request.url);
  const address = addressOf(request.method, url, request.body);
  const fields = fieldsOfRequest(request);
  const isOtherGrant = fields.some(({ name, value }) => name === 'grant_type' && value !== 'refresh_token');
  if (mayNotRenew(address) || isOtherGrant || fields.some(({ name }) => STARTS_A_SESSION.test(name))) return undefined;

  const hosts = [url.hostname, ...(URL.canParse(request.pageUrl) ? [new URL(request.pageUrl).hostname] : [])];
  const isUsual = looksLikeRenewal(address);
  const presented = sites.flatMap((site) => [
    ...presentedTokens(site, fields, hosts),
    ...presentedCookies(site, request, url.hostname, isUsual),
  ]);
  const own = sites.flatMap(ownCredentialsOf);
  const unstored = fields.find((field) => /^refresh.?token$/i.test(field.name) && isTokenField(field));
  const [pageSite] = sites;
  if (pageSite && unstored && !presented.some(({ sent }) => sent === unstored.value)) {
    const { value } = unstored;
    if (own.some(([, item]) => tokensOf(item).some((token) => token.value === value))) return undefined;
    presented.push({ site: pageSite, key: '', sent: value, current: value, kind: 'refresh', rank: RANK.refresh });
  }

  const routeOf = ({ site, key }: Presented) =>
    site.routes.find((route) => route.key === key && route.address === address);
  const isRewritten = ({ site, key }: Presented) =>
    site.routes.some((route) => route.key === key && route.address === ANY_ADDRESS);
  const isLearned = (token: Presented) => !!routeOf(token) && (isUsual || !isRewritten(token));
  const rankOf = (token: Presented) => token.rank + (isLearned(token) ? RANK.learned : 0);
  const [best] = presented.toSorted((a, b) => rankOf(b) - rankOf(a) || (a.key < b.key ? -1 : 1));
  if (!best || rankOf(best) < (isUsual ? RANK.sessionCookie : RANK.refresh)) return undefined;

  const successors = presented.flatMap(({ sent, current }) =>
    current && current !== sent ? [[sent, current] as const] : [],
  );
  const isSingleUse = !!routeOf(best)?.singleUse && (best.kind !== 'cookie' || !isRewritten(best));
  const isRefreshToken = best.kind === 'refresh' || best.rank === RANK.refreshCookie;
  const ownKeys = own.map(([key]) => key);
  return { ...best, address, hosts, isSingleUse, isRefreshToken, ownKeys, successors: new Map(successors) };
}

/** The credential in which a plan's token is stored, as the profile has it. */
export function credentialOf({ site, key }: RenewalPlan): Item | undefined {
  const item = baseOf(site.keyStates.get(key));
  return item && isCredential(item) ? item : undefined;
}
