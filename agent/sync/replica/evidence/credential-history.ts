import { type Item, keyOf } from '../../../../shared/model/item.ts';
import { overlaps, type Scope } from '../../../../shared/model/scope.ts';
import { type Exchange, wordsOf } from './burst.ts';
import { looksLikeRenewal } from './request.ts';

/** How long after a response a page's script is taken to be acting on it. */
export const REACTION_MS = 2000;
/** How long a logout may go on removing credentials. */
export const LOGOUT_MS = 5000;
/** How long a request may be in flight. */
const REQUEST_MS = 10 * 60_000;
const MAX_RETIRED = 32;
const MAX_EXCHANGES = 32;
const MAX_KEYS = 256;
const MAX_LOGINS = 16;

/** A credential that has left Chrome, though a page or a request in flight may still use it. */
export interface Retired {
  item: Item;
  /** `rotated`: the site replaced it in this orb, which does not make a response stale. `replaced`: the agent did. */
  why: 'rotated' | 'replaced' | 'signed-out-here' | 'signed-out-elsewhere';
  at: number;
  /** A request since then could have handed out the same value again (M8). */
  mayReturn?: true;
  /** Its replacement did not change who is signed in: it was `rewritten` under the same login, or was `incidental`. */
  wasMinor?: 'rewritten' | 'incidental';
  /** A page held it in memory alone, and will store it when it is left (M15). */
  wasHidden?: true;
  /** The page removed it because a request was refused, which may have been about another of its tokens. */
  wasRefused?: true;
}

/** A login made in this orb, one that came from another, or the moment at which this orb's lost to another's. */
type LoginEvent = 'here' | 'elsewhere' | 'lost';

export const isSignedOut = ({ why }: Retired) => why.startsWith('signed-out');

const TOKEN_FIELDS = /(?:token|jwt|secret|session(?:.?id)?)\\*"\s*:\s*\\*"([^"\\]+)/gi;

/** The parts of a value by which a request would present it. A stored user's name or address is none of them. */
function tokensIn({ value }: Item): string[] {
  const tokens = /^[[{]/.test(value) ? [...value.matchAll(TOKEN_FIELDS)].map(([, token]) => token ?? '') : [value];
  return tokens.flatMap((token) => wordsOf(token).sort((a, b) => b.length - a.length)[0] ?? []);
}

/** Whether a request presented `item` by something that `successor` does not hold too. */
export function shows(exchange: Exchange, item: Item, successor?: Item): boolean {
  if (item.value === successor?.value) return false;
  if (item.kind === 'cookie') return exchange.cookies.has(`${item.name}=${item.value}`);
  const kept = successor ? tokensIn(successor) : [];
  return tokensIn(item).some((token) => exchange.words.has(token) && !kept.includes(token));
}

function couldHaveReturned(exchange: Exchange, { item, at, wasHidden, wasRefused }: Retired): boolean {
  const { mayIssueToken, startedAt, answeredAt, login, address, isNavigation, isVisit } = exchange;
  if (!mayIssueToken) return false;
  if (wasRefused && answeredAt >= at && looksLikeRenewal(address) && shows(exchange, item)) return true;
  const isOtherSource = !shows(exchange, item) && !(wasHidden && (isNavigation || isVisit));
  return startedAt >= at && (login !== 'no' || isOtherSource);
}

/** One site's recent requests and credentials in this orb, by which stale and written-back credentials are recognised. */
export class CredentialHistory {
  exchanges: Exchange[] = [];
  private logins: { event: LoginEvent; scope: Scope; at: number }[] = [];
  /** Who last wrote each key, and when. `undone` is a stale write by the site, which the agent reverts. */
  private readonly writes = new Map<string, { by: 'site' | 'undone' | 'agent'; at: number }>();

  constructor(public retired: Retired[] = []) {}

  /** The part that is stored on disk. The rest matters only for requests in flight. */
  get signedOut(): Retired[] {
    return this.retired.filter(isSignedOut);
  }

  retire(retired: Retired): void {
    const { item, why, at, wasMinor } = retired;
    this.reinstate(item);
    // Earlier values of the same credential are retired for the same reason.
    for (const old of this.retired) {
      if (why === 'rotated' || isSignedOut(old) || keyOf(old.item) !== keyOf(item)) continue;
      Object.assign(old, { why, at, wasMinor: old.why === 'rotated' || old.wasMinor ? wasMinor : undefined });
    }
    this.retired = [...this.retired.slice(1 - MAX_RETIRED), retired];
    // A removal is recorded after a delay, so a request may already have returned the value.
    if (this.exchanges.some((exchange) => couldHaveReturned(exchange, retired))) retired.mayReturn = true;
  }

  reinstate(item: Item): void {
    this.retired = this.retired.filter((old) => old.item.value !== item.value || keyOf(old.item) !== keyOf(item));
  }

  note(exchange: Exchange): void {
    this.exchanges = [...this.recent(exchange.answeredAt, LOGOUT_MS).slice(1 - MAX_EXCHANGES), exchange];
    this.retired = this.retired.filter(
      (old) => exchange.answeredAt - old.at < REQUEST_MS || (isSignedOut(old) && !old.mayReturn),
    );
    for (const old of this.retired) if (couldHaveReturned(exchange, old)) old.mayReturn = true;
  }

  noteLogin(event: LoginEvent, scope: Scope, at: number): void {
    this.logins = [...this.logins.slice(1 - MAX_LOGINS), { event, scope, at }];
  }

  hasLoginSince(event: LoginEvent, scope: Scope, since: number): boolean {
    return this.logins.some((login) => login.event === event && login.at >= since && overlaps(login.scope, scope));
  }

  noteWritten(key: string, at: number, by: 'site' | 'agent' = 'site'): void {
    this.writes.delete(key);
    this.writes.set(key, { by, at });
    for (const oldest of this.writes.keys())
      if (this.writes.size > MAX_KEYS) this.writes.delete(oldest);
      else break;
  }

  noteUndone(key: string): void {
    const write = this.writes.get(key);
    if (write) write.by = 'undone';
  }

  wasUndone(key: string): boolean {
    return this.writes.get(key)?.by === 'undone';
  }

  /** By the site in this orb. */
  wasWrittenSince(key: string, since: number): boolean {
    const write = this.writes.get(key);
    return !!write && write.by !== 'agent' && write.at >= since;
  }

  keysWrittenSince(since: number): string[] {
    return [...this.writes.keys()].filter((key) => this.wasWrittenSince(key, since));
  }

  wasReceivedSince(key: string, since: number): boolean {
    const write = this.writes.get(key);
    return write?.by === 'agent' && write.at > since;
  }

  wasSignedOutElsewhere(key: string, since: number): boolean {
    return this.retired.some(
      ({ item, why, at }) => why === 'signed-out-elsewhere' && at >= since && keyOf(item) === key,
    );
  }

  hadLogoutSince(since: number): boolean {
    return this.exchanges.some(({ logout, answeredAt }) => logout && answeredAt >= since);
  }

  recent(now: number, span: number): Exchange[] {
    return this.exchanges.filter((exchange) => now - exchange.answeredAt <= span);
  }

  /** The retired credentials that a request presented, given those that Chrome holds now. */
  outdatedIn(exchange: Exchange, held: ReadonlyMap<string, Item>): Retired[] {
    return this.retired.filter(({ item, why, at, wasRefused, mayReturn }) => {
      if (why === 'rotated' || (wasRefused && mayReturn && item.kind !== 'cookie')) return false;
      // After its own removal a page may well use a token once more, to get the next one.
      if (why === 'signed-out-here' && item.kind !== 'cookie' && exchange.startedAt > at) return false;
      // A request does not say which of two cookies of one name it carried.
      const isTwin = (other: Item) => other.name === item.name && other.value === item.value;
      return shows(exchange, item, held.get(keyOf(item))) && ![...held.values()].some(isTwin);
    });
  }
}
