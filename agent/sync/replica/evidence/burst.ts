import type { Item } from '../../../../shared/model/item.ts';
import type { RenewalRoute } from '../../../../shared/model/renewal-routes.ts';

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
  /** It may be a login, or only a login form being shown. The page that follows decides. */
  awaitsPage: boolean;
  /** It presents nothing but cookies, so it cannot be a login of any kind. */
  isVisit: boolean;
  /** Its answer could have handed out a token: it is more than a poll. */
  mayIssueToken: boolean;
}

/** A value that Chrome now holds under a key. */
export interface Write {
  key: string;
  item: Item | null;
  /** Chrome dropped it by itself: it expired or was evicted. */
  isDropped?: true;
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

/**
 * The writes of one response or one script task on one site, in order. They include the echoes of the agent's own
 * writes.
 */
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

/**
 * A frame of this orb in which a login is or may be under way.
 * - `loading`: it is not yet known whether the page asks for one.
 * - `loaded`: it did not at first, but its scripts may still put a form up.
 * - `asking`: it shows a login form.
 * - `filling`: someone has lately typed into the form.
 * - `submitted`: the form has been sent, and the next page has not yet shown whether that worked.
 */
export interface LoginPage {
  stage: 'loading' | 'loaded' | 'asking' | 'filling' | 'submitted';
  /** Every host that the frame has passed on its way here, such as an app and its identity provider. */
  hosts: string[];
  /** When it set out. */
  since: number;
}

/** A token renewal that has lately gone out, as the code that interprets Chrome's writes sees it. */
export interface RecentRenewal {
  readonly plan: { key: string; address: string };
  readonly sentAt: number;
  /** Undefined if it went out with no lease. */
  readonly leaseId?: string;
  /** Whether these edits are the site or the page storing the renewal's result. */
  explains(edits: readonly Edit[], cause: Cause, now: number): boolean;
  /** Whether an edit holds a token from this renewal, and was not merely made at the same time (P8). */
  gave(edit: Edit, cause: Cause): boolean;
  /** Records that its result was stored by these edits. Returns the routes that the profile should remember. */
  markStored(edits: readonly Edit[]): RenewalRoute[];
}
