import { isCredential, isIncidental, isNamedLikeSignIn } from '../../../../shared/model/credential.ts';
import { expiryOf, type Item, isCookieKey, isExpired, keyOf } from '../../../../shared/model/item.ts';
import type { RenewalRoute } from '../../../../shared/model/renewal-routes.ts';
import { hostOfKey, isInScope, overlaps, scopeOf, toScope } from '../../../../shared/model/scope.ts';
import type { Cause, Edit, Exchange, RecentRenewal } from '../evidence/burst.ts';
import { type CredentialHistory, isSignedOut, LOGOUT_MS, REACTION_MS, shows } from '../evidence/credential-history.ts';
import { learnRoutes } from '../evidence/learn-routes.ts';
import type { TokenHistory } from '../evidence/token-history.ts';
import type { BaseState } from './key-states.ts';

/** How long before a request's start a write by the agent may still have been under way. */
const TORN_MS = 50;

export interface Evidence extends BaseState {
  cause: Cause;
  history: CredentialHistory;
  now: number;
  routes: readonly RenewalRoute[];
  tokenHistory: TokenHistory;
  /** A request that the agent held, and whose result this burst stores. */
  renewal?: RecentRenewal;
}

/** What a burst of writes means. Edits that it does not name are ordinary writes. */
export interface Interpretation {
  /** Credentials that the burst ends, and how. One that it also replaces is written again afterwards. */
  ending?: { kind: 'sign-out' | 'refusal'; edits: Edit[]; isLogout?: true };
  /** Edits that are never sent; Chrome gets the profile's values back. */
  undone: Edit[];
  /** They were undone only because another orb's request rewrote the same session first. */
  lostRace?: boolean;
  /** The hosts that it logs in to. */
  login?: string[];
  /** It would have been a login, but was undone. */
  isLoginLost?: boolean;
  /** Cookies that the site gave to a visitor. */
  visitors?: Edit[];
  renewal?: RecentRenewal;
  /** It stores a token from a renewal that nobody knew for one. */
  isLearnedRenewal?: true;
  learned?: RenewalRoute[];
}

/** Decides whether a burst is a login, a sign-out, a stale response or a plain write (M5, M7, M10, M14). It is pure. */
export function interpret(edits: Edit[], evidence: Evidence): Interpretation {
  const changed = edits.filter(({ old, item }) => old?.value !== item?.value);
  const wasLive = ({ old }: Edit) => !!old && isCredential(old) && !isExpired(expiryOf(old), evidence.now);
  const set = changed.filter(({ item }) => isCredential(item));
  const removed = changed.filter((edit) => wasLive(edit) && !isCredential(edit.item));

  if (evidence.cause.by === 'response' && evidence.cause.exchange.logout) {
    const ended = changed.filter(wasLive);
    return ended.length > 0
      ? { ending: { kind: 'sign-out', edits: ended, isLogout: true }, undone: [], visitors: set }
      : { undone: [], visitors: set };
  }

  const login = loginIn(set, evidence);
  const isLate = set.length > 0 && isStale(set, evidence, !!login);
  const lostRace = isLate && evidence.cause.by === 'response' && !isStale(set, evidence, true);
  const written = isLate
    ? { undone: set, lostRace, isLoginLost: !!login }
    : { undone: [], ...meaningOf(set, login, evidence) };
  const endsOne = removed.some((edit) => !set.some((next) => succeeds(next, edit)));
  if (!endsOne) return isLate ? { ...written, undone: [...set, ...removed] } : written;

  if (followsLogout(removed, evidence))
    return { ending: { kind: 'sign-out', edits: removed, isLogout: true }, undone: written.undone };
  const kind = clearingOf(removed, evidence);
  return kind === 'outdated' ? { undone: [...set, ...removed] } : { ...written, ending: { kind, edits: removed } };
}

/**
 * Whether `next` replaces a removed credential. A cookie that is merely HttpOnly does not replace one named like a
 * session.
 */
export function succeeds(next: Omit<Edit, 'old'>, { key, old }: Omit<Edit, 'item'>): boolean {
  if (!next.item || !old || !isInScope([hostOfKey(key)], next.key)) return false;
  return isNamedLikeSignIn(next.item) || !isNamedLikeSignIn(old);
}

/** The latest requests to the hosts of these edits, or from their pages (M13). */
function recentFor(edits: Edit[], { history, now }: Evidence, span: number): Exchange[] {
  const scope = scopeOf(edits);
  return history.recent(now, span).filter(({ hosts }) => overlaps(scope, hosts));
}

function followsLogout(removed: Edit[], evidence: Evidence): boolean {
  const recent = recentFor(removed, evidence, LOGOUT_MS);
  return !!recent.findLast((exchange) => exchange.afterLogout || exchange.login !== 'no')?.afterLogout;
}

function meaningOf(set: Edit[], login: string[] | undefined, evidence: Evidence): Omit<Interpretation, 'undone'> {
  const { cause, renewal, routes, provenance } = evidence;
  if (login) return { login };
  if (set.length === 0) return {};
  const visitors = visitorsIn(set, evidence);
  const sessions = set.filter(({ key }) => !provenance.get(key)?.visitor);
  // Chrome reports a rewritten request with its original token, so no route can be learned from it.
  const recent = renewal ? [] : recentFor(set, evidence, REACTION_MS);
  const learned = learnRoutes(sessions, cause, recent, routes);
  if (renewal) return { renewal, learned };
  return { visitors, learned, ...(cause.by === 'page' && learned.length > 0 && { isLearnedRenewal: true }) };
}

/** M14: cookies from a request that cannot be a login are a visitor's, unless the host may already have a session. */
function visitorsIn(set: Edit[], { cause, held, provenance }: Evidence): Edit[] {
  if (cause.by !== 'response' || !cause.exchange.isVisit) return [];
  const hasSession = (edit: Edit) =>
    [...held.keys()].some(
      (key) => isInScope([hostOfKey(edit.key)], key) && !isIncidental(key, provenance.get(key) ?? {}),
    );
  return set.filter(
    (edit) => isCookieKey(edit.key) && (edit.old ? provenance.get(edit.key)?.visitor : !hasSession(edit)),
  );
}

/** M7: credentials that stem from before a sign-out, or from a sign-in that has been replaced. */
function isStale(set: Edit[], evidence: Evidence, isLogin: boolean): boolean {
  const { cause, history, held, now, renewal, tokenHistory } = evidence;
  const usesSignedOutToken = (exchange: Exchange) =>
    exchange.login === 'no' &&
    // A page may take an answer, clear its old tokens, and only then store the new ones.
    history
      .outdatedIn(exchange, held)
      .some(
        (old) =>
          isSignedOut(old) &&
          !(
            old.why === 'signed-out-here' &&
            exchange.answeredAt < old.at &&
            !history.hadLogoutSince(exchange.startedAt)
          ),
      );

  if (cause.by === 'unknown' || cause.by === 'tool' || cause.by === 'clear') return false;
  if (renewal && history.wasSignedOutElsewhere(renewal.plan.key, renewal.sentAt)) return true;
  if (cause.by === 'response') return isLateResponse(set, cause.exchange, evidence, isLogin || !!renewal?.leaseId);

  const writesBack = history.retired.some(
    (old) =>
      isSignedOut(old) &&
      !old.mayReturn &&
      set.some(({ key, item }) => item?.value === old.item.value && key === keyOf(old.item)),
  );
  if (writesBack || (!isLogin && set.some(({ key, old, item }) => tokenHistory.isSetBack(key, old, item)))) return true;
  const source = recentFor(set, evidence, REACTION_MS).findLast((exchange) => exchange.mayIssueToken);
  if (!source) return false;
  const finishesLostLogin = history.hasLoginSince('lost', source.hosts, Math.max(source.startedAt, now - REACTION_MS));
  return finishesLostLogin || usesSignedOutToken(source);
}

/** `outranksRewrites`: a login or a renewal stands even if the site has meanwhile written the old cookie anew in another orb. */
function isLateResponse(
  set: Edit[],
  exchange: Exchange,
  { history, held, provenance, missing }: Evidence,
  outranksRewrites: boolean,
): boolean {
  const overwrites = (item: Item) => set.some(({ key }) => key === keyOf(item));
  const carriedOldOne = history.outdatedIn(exchange, held).some((old) => {
    if (old.item.kind !== 'cookie') return exchange.login === 'no' && isSignedOut(old);
    if (!old.wasMinor) return true;
    // Between visitors the last answer wins, as among tabs: it may be a login form that needs its cookie.
    const { visitor, login } = provenance.get(keyOf(old.item)) ?? {};
    if (visitor || (exchange.isNavigation && !login)) return false;
    return !outranksRewrites && (old.wasMinor === 'rewritten' || overwrites(old.item));
  });
  // The request left while Chrome lacked the session, so the site took it for a visitor's.
  const missedSession = ({ key, old }: Edit) =>
    !!old &&
    !provenance.get(key)?.visitor &&
    (missing.has(key) || history.wasReceivedSince(key, exchange.startedAt)) &&
    !shows(exchange, old) &&
    !isExpired(expiryOf(old), exchange.answeredAt);
  const carriedUndoneOne = [...held].some(([key, item]) => history.wasUndone(key) && shows(exchange, item));
  return carriedOldOne || carriedUndoneOne || (!outranksRewrites && set.some(missedSession));
}

/** M10: classifies a removal. It is `outdated` if the site meant an older credential, and removed its successor. */
function clearingOf(removed: Edit[], { cause, history, held, now }: Evidence): 'sign-out' | 'refusal' | 'outdated' {
  const keys = new Set(removed.map(({ key }) => key));
  const outdatedIn = (exchange: Exchange) =>
    history.outdatedIn(exchange, held).filter(({ item }) => keys.has(keyOf(item)));
  const presents = (exchange: Exchange) =>
    outdatedIn(exchange).length > 0 || removed.some(({ old }) => old && shows(exchange, old));

  if (cause.by !== 'response' && cause.by !== 'page') return 'sign-out';
  const exchange = cause.by === 'response' ? cause.exchange : history.recent(now, REACTION_MS).findLast(presents);
  if (!exchange) return 'sign-out';
  const outdated = outdatedIn(exchange);
  if (exchange.refused) return outdated.length > 0 ? 'outdated' : 'refusal';
  // The request left between the agent's writes of two cookies that belong together.
  const carriedNew = [...held].some(
    ([key, item]) => history.wasReceivedSince(key, exchange.startedAt - TORN_MS) && shows(exchange, item),
  );
  if (carriedNew && history.outdatedIn(exchange, held).some(({ why }) => why === 'replaced')) return 'outdated';
  // M9: the site is clearing a session that has already been signed out.
  return cause.by === 'response' && outdated.some(isSignedOut) ? 'outdated' : 'sign-out';
}

/** The hosts that a burst logs in to: those of its credentials, and the one that took the password. */
function loginIn(set: Edit[], evidence: Evidence): string[] | undefined {
  const { cause, renewal, history, provenance } = evidence;
  const hostsWith = (exchange?: Exchange) => toScope([...scopeOf(set), ...(exchange?.hosts.slice(0, 1) ?? [])]);
  if (cause.by === 'response' && cause.exchange.login === 'confirmed') return hostsWith(cause.exchange);
  if (set.length === 0 || cause.by === 'unknown') return undefined;
  // A tool that puts a session cookie in does what an import does.
  if (cause.by === 'tool' && set.some(({ item }) => item?.kind === 'cookie' && isNamedLikeSignIn(item)))
    return hostsWith();
  const exchanges = cause.by === 'response' ? [cause.exchange] : recentFor(set, evidence, REACTION_MS);
  // What a request has just renewed is no login, however soon after one it comes.
  if (cause.by === 'page' && !renewal && learnRoutes(set, cause, exchanges, []).length > 0) return undefined;
  // Neither is a second new value of a credential after a login.
  const isRewrite = (since: number) =>
    set.every(
      ({ key, old }) =>
        old &&
        (history.wasWrittenSince(key, since) || history.wasReceivedSince(key, since)) &&
        provenance.get(key)?.login,
    );
  const login = exchanges.findLast(
    ({ login, awaitsPage, address, startedAt }) =>
      (login === 'likely' || login === 'confirmed') &&
      !awaitsPage &&
      (cause.by === 'response' || !isRewrite(startedAt)) &&
      (!renewal || (address !== renewal.plan.address && startedAt > renewal.sentAt)),
  );
  return login && hostsWith(login);
}
