import type { Item } from '../../../shared/model/item.ts';

/** One request and its response, reduced to what the merge rules ask. Each redirect hop is its own. */
export interface Exchange {
  startedAt: number;
  answeredAt: number;
  /** Its method, host and path. */
  address: string;
  /** The host that was asked, and that of the page which asked. */
  hosts: string[];
  isNavigation: boolean;
  succeeded: boolean;
  /** The `name=value` pairs that the request carried. */
  cookies: ReadonlySet<string>;
  /** The words of its address, headers and body, among which a token from storage would be. */
  words: ReadonlySet<string>;
  logout: boolean;
  /** It is a logout, or a hop to which one redirected. */
  afterLogout: boolean;
  /** The site turned the request down: 400, 401, 403 or a redirect to its login page. */
  refused: boolean;
  /** Someone tried to log in. `confirmed` needs no cookie to prove that it worked. */
  login: 'no' | 'failed' | 'likely' | 'confirmed';
  /** It may as well be a login form being shown, or shown again. Only the page that follows can tell. */
  awaitsPage: boolean;
  /** It presents nothing but cookies, so it cannot be a login of any kind. */
  isVisit: boolean;
  /** Its answer could have handed out a token: it is more than a poll. */
  mayIssueToken: boolean;
}

/** What Chrome now holds under a key. */
export interface Write {
  key: string;
  item: Item | null;
  /** Chrome let it go by itself: expiry or eviction. */
  lapsed?: true;
  /** A page took it out of storage but goes on using it, which is no sign-out (M15). */
  hidden?: true;
  /** A response's header asked for it, so it is the site's even if the agent is about to write the same. */
  bySite?: boolean;
}

/** The net effect of a burst on one key. */
export interface Edit {
  key: string;
  old: Item | null;
  item: Item | null;
  /** A login did not set this cookie, but was made with it. */
  isCarried?: true;
}

export type Cause =
  | { by: 'response'; exchange: Exchange }
  /** A script, or a response of which we see nothing, while a page of the site is open. */
  | { by: 'page' }
  /** Automation or Chrome's settings, as no page of the site is open. */
  | { by: 'tool' }
  /** Automation or Chrome's settings, emptying the whole cookie jar or several sites at once (M16). */
  | { by: 'clear' }
  /** Anything, while the agent was not watching. */
  | { by: 'unknown' };

/** What one response or one script task did on one site, in order, the agent's own echoes included. */
export interface Burst {
  site: string;
  writes: Write[];
  cause: Cause;
  /** When it happened, if it has been held back since. */
  at?: number;
}

/** Splits text the same way for requests and for stored tokens, so that the two can be compared. */
export function wordsOf(text: string): string[] {
  return text.split(/[\s"'&=?,;:{}[\]\\/]+/).filter(Boolean);
}
