import * as z from 'zod';
import { Epoch } from './change.ts';

/** The state of a host's sign-in (H6), best first. */
export const SignInState = z.enum(['signed_in', 'unknown', 'tab_only', 'expired', 'signed_out']);
export type SignInState = z.infer<typeof SignInState>;

export const MAX_EVIDENCE_KEYS = 8;

const Host = z.string().regex(/^[^\s*/]{1,253}$/);
const Id = z.string().max(64);
/** The parts of an origin other than its host, as `URL` gives them. */
const Endpoint = z.object({ protocol: z.string().regex(/^https?:$/), port: z.string().regex(/^\d{0,5}$/) });

/** What an orb saw a page of one host do. It changes that host's state, and never an item. */
export const SignInEvidence = z.object({
  host: Host,
  /**
   * - `login`, `failed-login`: a secret was sent, and the page stopped asking, or still asks.
   * - `tab-login`: the page keeps its token in sessionStorage alone.
   * - `tool`: automation put a session cookie in.
   * - `page`, `login-page`: a visit ended on an ordinary page, or on a login form.
   */
  saw: z.enum(['login', 'failed-login', 'tab-login', 'tool', 'page', 'login-page']),
  /** These two say which sign-in the orb had, so that evidence about an older one is ignored. */
  epoch: Epoch,
  loginIds: z.array(Id).max(MAX_EVIDENCE_KEYS),
  /** The items that a login or a tool has written. */
  keys: z.array(z.string().max(512)).max(MAX_EVIDENCE_KEYS).optional(),
  /** The fingerprint of the path that was visited. */
  page: Id.optional(),
  /** How the host was reached by a visit that it turned away. */
  endpoint: Endpoint.optional(),
  /** Where the login form was. */
  form: z.object({ host: Host, page: Id, isPasswordOnly: z.boolean().optional() }).optional(),
  /** The visit was made by `amp-profile check`. */
  isCheck: z.boolean().optional(),
});
export type SignInEvidence = z.infer<typeof SignInEvidence>;

/** What a profile remembers of one host's sign-in. Times are milliseconds. */
export interface HostSignIn {
  host: string;
  /** The state when `at` was set. `stateOf` gives the current one. */
  state: SignInState;
  at: number;
  workedAt?: number;
  /** The host counts as signed in before this time. It is computed whenever the site is written. */
  until?: number;
  /** Items that hold the sign-in, though no login is recorded on them. */
  keys?: string[];
  /** Logins whose credentials do not work. An empty ID stands for credentials from no recorded login. */
  deadLoginIds?: string[];
  /** Fingerprints of the path of the host's login form, and of the path that was last turned away. */
  loginPage?: string;
  refusedPage?: string;
  endpoint?: z.infer<typeof Endpoint>;
}

/** A tab rarely lives longer, and its sessionStorage ends with it. */
const TAB_MS = 86_400_000;

export function stateOf({ state, at, until = 0 }: HostSignIn, now: number): SignInState {
  if (until > now) return state === 'unknown' ? state : 'signed_in';
  return state === 'expired' || (state === 'tab_only' && now - at < TAB_MS) ? state : 'signed_out';
}

export const countsAsSignedIn = (state: SignInState) => state === 'signed_in' || state === 'unknown';

export function bestState(states: readonly SignInState[]): SignInState {
  return SignInState.options.find((state) => states.includes(state)) ?? 'signed_out';
}

/** `.corp.test` becomes `corp.test`. */
export const bareHost = (host: string) => host.replace(/^\./, '');
