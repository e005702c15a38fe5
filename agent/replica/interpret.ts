import type { Change } from '../../shared/merge/change.ts';
import { isCredential, isNamedLikeSignIn } from '../../shared/model/credential.ts';
import { expiryOf, type Item, isExpired, keyOf } from '../../shared/model/item.ts';
import type { Cause, Exchange } from './burst.ts';
import { isSignedOut, LOGOUT_MS, REACTION_MS, type Recollection, shows } from './recollection.ts';

/** The net effect of a burst on one key. */
export interface Edit {
  key: string;
  old: Item | null;
  item: Item | null;
}

export interface Evidence {
  cause: Cause;
  /** Every credential that Chrome held just before. */
  held: ReadonlyMap<string, Item>;
  past: Recollection;
  now: number;
}

/** What a burst means. Edits that it does not name are ordinary writes. */
export interface Reading {
  /** Credentials that the burst ends, and how. One that it also replaces is written again afterwards. */
  ending?: { kind: 'sign-out' | 'refusal'; edits: Edit[] };
  /** Edits that are never sent; Chrome gets the profile's values back. */
  undone: Edit[];
  action?: Change['action'];
}

/** Decides M5, M7 and M10 from the evidence alone. */
export function interpret(edits: Edit[], evidence: Evidence): Reading {
  const changed = edits.filter(({ old, item }) => old?.value !== item?.value);
  const wasLive = ({ old }: Edit) => !!old && isCredential(old) && !isExpired(expiryOf(old), evidence.now);
  const set = changed.filter(({ item }) => isCredential(item));
  const removed = changed.filter((edit) => wasLive(edit) && !isCredential(edit.item));

  if (evidence.cause.by === 'response' && evidence.cause.exchange.logout) {
    const ended = changed.filter(wasLive);
    return ended.length > 0
      ? { ending: { kind: 'sign-out', edits: ended }, undone: [], action: 'logout' }
      : { undone: [] };
  }

  const isLate = set.length > 0 && comesFromThePast(set, evidence);
  const undone = isLate ? set : [];
  const successors = set.flatMap(({ item }) => item ?? []);
  const endsOne = removed.some(({ old }) => !successors.some((next) => old && succeeds(next, old)));
  if (!endsOne) return isLate ? { undone: [...set, ...removed] } : { undone, action: loginIn(set, evidence) };

  if (followsLogout(evidence)) return { ending: { kind: 'sign-out', edits: removed }, undone, action: 'logout' };
  const kind = clearingOf(removed, evidence);
  if (kind === 'outdated') return { undone: [...set, ...removed] };
  return { ending: { kind, edits: removed }, undone, action: isLate ? undefined : loginIn(set, evidence) };
}

/** In doubt, sign out: a cookie that is merely HttpOnly does not continue one that is named like a sign-in. */
function succeeds(next: Item, old: Item): boolean {
  return isNamedLikeSignIn(next) || !isNamedLikeSignIn(old);
}

function followsLogout({ past, now }: Evidence): boolean {
  const last = past.recent(now, LOGOUT_MS).findLast((exchange) => exchange.logout || exchange.login !== 'no');
  return !!last?.logout;
}

/** M7: credentials that stem from before a sign-out, or from a sign-in that has been replaced. */
function comesFromThePast(set: Edit[], evidence: Evidence): boolean {
  const { cause, past, held, now } = evidence;
  const usesSignedOutToken = (exchange: Exchange) =>
    exchange.login === 'no' && past.outdatedIn(exchange, held).some(isSignedOut);

  if (cause.by === 'unknown' || cause.by === 'tool') return false;
  if (cause.by === 'response') {
    const carriedOldCookie = past.outdatedIn(cause.exchange, held).some(({ item }) => item.kind === 'cookie');
    return carriedOldCookie || usesSignedOutToken(cause.exchange);
  }

  const writesBack = past.retired.some(
    (old) =>
      isSignedOut(old) &&
      !old.mayReturn &&
      set.some(({ key, item }) => item?.value === old.item.value && key === keyOf(old.item)),
  );
  const source = past.recent(now, REACTION_MS).findLast((exchange) => exchange.mayIssueToken);
  const finishesLostLogin = now - past.lostAt <= REACTION_MS && !!source && source.startedAt <= past.lostAt;
  return writesBack || finishesLostLogin || (!!source && usesSignedOutToken(source));
}

/** M10. `outdated` is a clearing aimed at a credential that Chrome no longer held, which hit its successor. */
function clearingOf(removed: Edit[], { cause, past, held, now }: Evidence): 'sign-out' | 'refusal' | 'outdated' {
  const keys = new Set(removed.map(({ key }) => key));
  const outdatedIn = (exchange: Exchange) =>
    past.outdatedIn(exchange, held).filter(({ item }) => keys.has(keyOf(item)));
  const presents = (exchange: Exchange) =>
    outdatedIn(exchange).length > 0 || removed.some(({ old }) => old && shows(exchange, old));

  if (cause.by === 'unknown' || cause.by === 'tool') return 'sign-out';
  const exchange = cause.by === 'response' ? cause.exchange : past.recent(now, REACTION_MS).findLast(presents);
  if (!exchange) return 'sign-out';
  const outdated = outdatedIn(exchange);
  if (exchange.refused) return outdated.length > 0 ? 'outdated' : 'refusal';
  // M9: the site is clearing a session that has already been signed out.
  return cause.by === 'response' && outdated.some(isSignedOut) ? 'outdated' : 'sign-out';
}

function loginIn(set: Edit[], { cause, past, now }: Evidence): 'login' | undefined {
  if (cause.by === 'response' && cause.exchange.login === 'confirmed') return 'login';
  if (set.length === 0 || cause.by === 'unknown') return undefined;
  // A tool that puts a session cookie in does what an import does.
  if (cause.by === 'tool' && set.some(({ item }) => item?.kind === 'cookie' && isNamedLikeSignIn(item))) return 'login';
  const exchanges = cause.by === 'response' ? [cause.exchange] : past.recent(now, REACTION_MS);
  return exchanges.some(({ login }) => login === 'likely' || login === 'confirmed') ? 'login' : undefined;
}
