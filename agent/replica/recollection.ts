import { type Item, keyOf } from '../../shared/model/item.ts';
import { type Exchange, wordsOf } from './burst.ts';

/** How long after a response a page's script is taken to be acting on it. */
export const REACTION_MS = 2000;
/** How long a logout may go on removing credentials. */
export const LOGOUT_MS = 5000;
/** How long a request may be in flight. */
const REQUEST_MS = 10 * 60_000;
const MAX_RETIRED = 32;
const MAX_EXCHANGES = 32;

/** A credential that Chrome held and no longer does, though a page or a request in flight still may. */
export interface Retired {
  item: Item;
  /** `rotated` by the site in this orb, which by itself makes no request late; `replaced` by the agent. */
  why: 'rotated' | 'replaced' | 'signed-out-here' | 'signed-out-elsewhere';
  at: number;
  /** A request since then could have handed out the same value again (M8). */
  mayReturn?: true;
}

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

/** One site's recent past in this orb, against which a write is judged late, refused or written back. */
export class Recollection {
  exchanges: Exchange[] = [];
  /** When this orb last lost a race to sign in. Its page may not know yet. */
  lostAt = Number.NEGATIVE_INFINITY;

  constructor(public retired: Retired[] = []) {}

  /** What must outlast the agent. A request in flight does not. */
  get signedOut(): Retired[] {
    return this.retired.filter(isSignedOut);
  }

  retire(item: Item, why: Retired['why'], at: number): void {
    this.reinstate(item);
    // Earlier values of the same credential share its fate.
    for (const old of this.retired) {
      if (why !== 'rotated' && !isSignedOut(old) && keyOf(old.item) === keyOf(item)) Object.assign(old, { why, at });
    }
    this.retired = [...this.retired.slice(1 - MAX_RETIRED), { item, why, at }];
  }

  reinstate(item: Item): void {
    this.retired = this.retired.filter((old) => old.item.value !== item.value || keyOf(old.item) !== keyOf(item));
  }

  note(exchange: Exchange): void {
    this.exchanges = [...this.recent(exchange.answeredAt, LOGOUT_MS).slice(1 - MAX_EXCHANGES), exchange];
    this.retired = this.retired.filter(
      (old) => exchange.answeredAt - old.at < REQUEST_MS || (isSignedOut(old) && !old.mayReturn),
    );
    if (!exchange.mayIssueToken) return;
    const isAttempt = exchange.login !== 'no';
    for (const old of this.retired) {
      if (exchange.startedAt >= old.at && (isAttempt || !shows(exchange, old.item))) old.mayReturn = true;
    }
  }

  recent(now: number, span: number): Exchange[] {
    return this.exchanges.filter((exchange) => now - exchange.answeredAt <= span);
  }

  /** The retired credentials that a request presented, given those that Chrome holds now. */
  outdatedIn(exchange: Exchange, held: ReadonlyMap<string, Item>): Retired[] {
    return this.retired.filter(({ item, why, at }) => {
      if (why === 'rotated') return false;
      // After its own removal a page may well use a token once more, to get the next one.
      if (why === 'signed-out-here' && item.kind !== 'cookie' && exchange.startedAt > at) return false;
      // A request does not say which of two cookies of one name it carried.
      const isTwin = (other: Item) => other.name === item.name && other.value === item.value;
      return shows(exchange, item, held.get(keyOf(item))) && ![...held.values()].some(isTwin);
    });
  }
}
