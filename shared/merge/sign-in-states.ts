import type { Change } from '../model/change.ts';
import { isIncidental, mayHoldSignIn } from '../model/credential.ts';
import { expiryOf } from '../model/item.ts';
import { hostOfKey, isInScope, overlaps } from '../model/scope.ts';
import {
  bareHost,
  countsAsSignedIn,
  type HostSignIn,
  MAX_EVIDENCE_KEYS,
  type SignInEvidence,
  stateOf,
} from '../model/sign-in-state.ts';
import { missedSignOut, signedOutSince } from '../model/sign-outs.ts';
import type { Delta, SiteState } from '../model/site-state.ts';

// H6: how evidence from pages, sign-outs and imports change the state of each host. These functions are pure. They return
// only the records that change.

/** `workedAt` is stored again only after this long, so that browsing causes few commits. */
const WORKED_AT_STEP_MS = 60_000;
const FOREVER = Number.MAX_SAFE_INTEGER;

const loginsOn = (state: SiteState, host: string) =>
  [...state.credentials].filter(([key, { login }]) => login && isInScope([host], key));

const loginIdsOn = (state: SiteState, host: string) => [
  ...new Set(loginsOn(state, host).map(([, { loginId = '' }]) => loginId)),
];

/** The keys of the items that keep a host signed in. */
function holdersOf(state: SiteState, { host, keys = [], deadLoginIds = [] }: HostSignIn): string[] {
  const logins = loginsOn(state, host).filter(([, { loginId = '' }]) => !deadLoginIds.includes(loginId));
  return [...logins.map(([key]) => key), ...keys.filter((key) => state.items.has(key))];
}

function lastExpiryOf(state: SiteState, keys: readonly string[]): number {
  const expiries = keys.flatMap((key) => state.items.get(key)?.item ?? []).map((item) => expiryOf(item) ?? FOREVER);
  return Math.min(
    FOREVER,
    expiries.reduce((last, seconds) => Math.max(last, seconds * 1000), 0),
  );
}

/** The site's records with `until` up to date. */
export function currentSignIns(state: SiteState): HostSignIn[] {
  return state.signIns.map((record) => ({ ...record, until: lastExpiryOf(state, holdersOf(state, record)) }));
}

/**
 * Each signed-in host with its end, in the notation of `Scope`. A login's credential on a host with no record counts too,
 * since it may stem from before records were kept, or from a login that no page showed.
 */
export function signedInHostsOf(state: SiteState): [host: string, until: number][] {
  const hosts = new Map<string, number>();
  const add = (host: string, key: string) =>
    hosts.set(host, Math.max(hosts.get(host) ?? 0, lastExpiryOf(state, [key])));
  for (const record of state.signIns)
    for (const key of holdersOf(state, record)) for (const host of [record.host, hostOfKey(key)]) add(host, key);
  const recorded = state.signIns.map(({ host }) => host);
  for (const [key, { login }] of state.credentials) if (login && !isInScope(recorded, key)) add(hostOfKey(key), key);
  return [...hosts];
}

/** A host's record with its current state. A host with none gets the state that its credentials suggest. */
function recordOf(state: SiteState, host: string, now: number): HostSignIn {
  const record = state.signIns.find((each) => each.host === host) ?? { host, state: 'signed_out', at: now };
  return { ...record, state: stateOf({ ...record, until: lastExpiryOf(state, holdersOf(state, record)) }, now) };
}

function working({ host, loginPage }: HostSignIn, keys: string[] | undefined, now: number): HostSignIn {
  return { host, state: 'signed_in', at: now, workedAt: now, keys, loginPage };
}

function notWorking(site: SiteState, record: HostSignIn, state: HostSignIn['state'], now: number): HostSignIn {
  const { host, workedAt, loginPage, refusedPage, endpoint } = record;
  const deadLoginIds = loginIdsOn(site, host).slice(-MAX_EVIDENCE_KEYS);
  return { host, state, at: now, workedAt, loginPage, refusedPage, endpoint, deadLoginIds };
}

/** The records of other hosts whose whole sign-in this host sees too, as with a cookie of their common domain. */
function sharersOf(state: SiteState, host: string, now: number): HostSignIn[] {
  return state.signIns
    .map((other) => recordOf(state, other.host, now))
    .filter((other) => other.host !== host && countsAsSignedIn(other.state))
    .filter((other) => holdersOf(state, other).every((key) => isInScope([host], key)));
}

export function afterEvidence(state: SiteState, evidence: SignInEvidence, now: number): HostSignIn[] {
  const { host, saw, epoch, loginIds, form } = evidence;
  const hasNewerLogin = loginIdsOn(state, host).some((id) => id && !loginIds.includes(id));
  if (missedSignOut(state.signOuts, epoch, [host]) || hasNewerLogin) return [];
  const record = recordOf(state, host, now);
  const keys = evidence.keys?.filter((key) => state.items.has(key) && isInScope([host], key));

  switch (saw) {
    case 'login':
    case 'tool': {
      const next = working(record, keys, now);
      if (holdersOf(state, next).length === 0) return [];
      if (saw === 'tool') return [{ ...next, state: 'unknown', workedAt: undefined }];
      return [form?.host === host ? { ...next, loginPage: form.page } : next];
    }
    case 'failed-login': {
      // A wrong password does not end the session that the host had before.
      const stored = state.signIns.find((each) => each.host === host)?.state ?? 'signed_out';
      if (countsAsSignedIn(stored) || !countsAsSignedIn(record.state)) return [];
      return [notWorking(state, record, stored, now)];
    }
    case 'tab-login':
      return [{ ...notWorking(state, record, 'tab_only', now), workedAt: now }];
    case 'page':
      return afterOrdinaryPage(state, record, evidence, now);
    case 'login-page':
      return afterLoginPage(state, record, evidence, now);
  }
}

function afterOrdinaryPage(state: SiteState, record: HostSignIn, { page, isCheck }: SignInEvidence, now: number) {
  const { host, keys, workedAt = 0, loginPage, refusedPage, deadLoginIds = [] } = record;
  const sharers = sharersOf(state, host, now);
  if (countsAsSignedIn(record.state)) {
    // A public page on a sibling host says nothing about a sign-in that was made elsewhere.
    if (!isCheck && !workedAt && sharers.some((other) => other.state === 'signed_in')) return [];
    const isRecorded = state.signIns.some((each) => each.host === host && each.state === 'signed_in');
    if (isRecorded && !isCheck && page !== loginPage && now - workedAt < WORKED_AT_STEP_MS) return [];
    const imported = sharers.filter((other) => other.state === 'unknown');
    return [
      ...imported.map((other) => working(other, other.keys, now)),
      { ...working(record, keys, now), loginPage: page === loginPage ? undefined : loginPage },
    ];
  }
  const sharedKeys = sharers.flatMap((other) => (other.state === 'unknown' ? (other.keys ?? []) : []));
  if (sharedKeys.length > 0) return sharers.map((other) => working(other, other.keys, now));

  // Public pages load without a sign-in too, so only a check or the page that was turned away can overrule the state.
  const wasTurnedAway = record.state === 'expired';
  if (!isCheck && !(wasTurnedAway && page === refusedPage)) return [];
  const sessions = [...state.credentials].filter(
    ([key, stored]) =>
      isInScope([host], key) &&
      !isIncidental(key, stored) &&
      (wasTurnedAway || !(stored.login && deadLoginIds.includes(stored.loginId ?? ''))),
  );
  return sessions.length > 0
    ? [
        working(
          record,
          sessions.slice(-MAX_EVIDENCE_KEYS).map(([key]) => key),
          now,
        ),
      ]
    : [];
}

function afterLoginPage(state: SiteState, record: HostSignIn, evidence: SignInEvidence, now: number) {
  const { page, form, isCheck, endpoint } = evidence;
  const { host, loginPage, workedAt } = record;
  const sharers = sharersOf(state, host, now);
  if (!countsAsSignedIn(record.state) && !sharers.some((other) => other.state === 'unknown')) return [];
  if (!isCheck && loginPage) {
    // Many sites show their login form to someone who is signed in, and ask for the password again before a risky step.
    const asksAgain = form?.isPasswordOnly && form.host === host && form.page !== loginPage;
    if (page === loginPage || asksAgain) return [];
  }
  const endsToo = (other: HostSignIn) => !!workedAt || other.state === 'unknown' || other.host === form?.host;
  // A sibling host with a login of its own merely receives the other's cookie, and was never signed in.
  const own = sharers.every(endsToo) ? 'expired' : 'signed_out';
  return [
    ...sharers.filter(endsToo).map((other) => notWorking(state, other, 'expired', now)),
    { ...notWorking(state, record, own, now), refusedPage: page, endpoint },
  ];
}

/** Call before `delta` is applied to `state`. */
export function afterChange(state: SiteState, change: Change, delta: Delta, now: number): HostSignIn[] {
  const signedOut = signedOutSince(delta.signOuts ?? [], state.epoch);
  if (signedOut.length === 0 && change.action !== 'login') return [];
  const hosts = new Set([...state.signIns.map(({ host }) => host), ...signedInHostsOf(state).map(([host]) => host)]);
  const recorded = state.signIns.map(({ host }) => host);
  return [...hosts].flatMap((entry): HostSignIn[] => {
    if (!recorded.includes(entry) && overlaps([entry], recorded)) return [];
    const record = recordOf(state, bareHost(entry), now);
    const { host, workedAt, loginPage } = record;
    if (overlaps(signedOut, [entry])) {
      const isRefused = change.kind === 'refusal' && record.state !== 'signed_out';
      return [{ host, state: isRefused ? 'expired' : 'signed_out', at: now, workedAt, loginPage }];
    }
    // A new login must not revive the record of a sign-in that has ended meanwhile: it may yet turn out to have failed.
    const stored = state.signIns.find((each) => each.host === host);
    return stored && countsAsSignedIn(stored.state) && !countsAsSignedIn(record.state)
      ? [{ ...record, keys: undefined }]
      : [];
  });
}

/** Call before the import's change is applied to `state`. Importing what the profile holds already proves nothing new. */
export function afterImport(state: SiteState, { id, operations }: Change, now: number): HostSignIn[] {
  const brought = operations.filter(({ item }) => item && mayHoldSignIn(item));
  return [...Map.groupBy(brought, ({ key }) => bareHost(hostOfKey(key)))].map(([host, own]) => {
    const record = recordOf(state, host, now);
    if (own.some(({ key, item }) => item?.value !== state.items.get(key)?.item.value)) {
      const keys = own.slice(-MAX_EVIDENCE_KEYS).map(({ key }) => key);
      return { host, state: 'unknown', at: now, keys, loginPage: record.loginPage };
    }
    return countsAsSignedIn(record.state) ? record : { ...record, keys: undefined, deadLoginIds: [id] };
  });
}
