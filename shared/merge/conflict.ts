import type { Change, ObservedValue, Operation } from '../model/change.ts';
import { isCredential, isIncidental } from '../model/credential.ts';
import { fingerprintOfItem } from '../model/fingerprint.ts';
import { expiryOf, isCookieKey, isExpired } from '../model/item.ts';
import { groupByHost, isInScope, type Scope, scopeOf, WHOLE_SITE } from '../model/scope.ts';
import { missedSignOut } from '../model/sign-outs.ts';
import type { SiteState, StoredItem } from '../model/site-state.ts';
import { isLatestLease } from './leases.ts';

/**
 * Compares what an orb held before a change with what the site holds now, on some of the site's hosts (M13). It
 * compares values, and treats an expired item as absent.
 */
export class Comparison {
  /** The credentials that the orb held on these hosts. */
  readonly before: Map<string, ObservedValue>;

  constructor(
    readonly state: SiteState,
    readonly change: Change,
    readonly now: number,
    readonly scope: Scope = [WHOLE_SITE],
  ) {
    this.before = new Map(change.before.filter(([key]) => isInScope(scope, key)));
  }

  within(scope: Scope): Comparison {
    return new Comparison(this.state, this.change, this.now, scope);
  }

  /** The credentials that the site holds on these hosts, expired ones too. */
  get credentials(): [string, StoredItem][] {
    return [...this.state.credentials].filter(([key]) => isInScope(this.scope, key));
  }

  get isBehind(): boolean {
    return missedSignOut(this.state.signOuts, this.change.epoch, this.scope);
  }

  /** Whether another orb has logged in on these hosts, and this orb had not received that login. */
  get hasConcurrentLogin(): boolean {
    const known = new Set(this.change.before.map(([, { loginId }]) => loginId));
    return this.credentials.some(([key, { login, loginId }]) => {
      const observed = this.before.get(key);
      if (!login || !this.live(key) || this.stillHas(key, observed)) return false;
      return loginId ? !known.has(loginId) : !observed || !!observed.visitor;
    });
  }

  /**
   * Whether a credential that the orb held is gone from the site. The epoch alone does not always show this, since
   * equal epochs can count different sign-outs.
   */
  get hasLostItsSignIn(): boolean {
    return [...this.before].some(
      ([key, observed]) => !this.live(key) && !this.stillHas(key, observed) && !isIncidental(key, observed),
    );
  }

  live(key: string): StoredItem | undefined {
    const stored = this.state.items.get(key);
    return stored && !isExpired(expiryOf(stored.item), this.now) ? stored : undefined;
  }

  /** Whether the site's value for this key is still the one that the orb observed. */
  stillHas(key: string, observed: ObservedValue | null | undefined): boolean {
    const stored = this.state.items.get(key);
    if (stored && observed && fingerprintOfItem(stored.item) === observed.print) return true;
    return !this.live(key) && (!observed || isExpired(observed.expires, this.now));
  }

  /** A new expiry for the same value does not count: it merges like a non-credential and never conflicts. */
  touchesCredential({ key, old, item }: Operation): boolean {
    const isSameValue = item && old && old.print === fingerprintOfItem(item) && this.live(key);
    if (isSameValue && this.change.action !== 'login') return false;
    return this.before.has(key) || isCredential(item) || (this.state.credentials.has(key) && !!this.live(key));
  }

  /** Whether this key is absent or an incidental cookie (see `isIncidental`), both in the orb and in the site. */
  isNoLogin(key: string): boolean {
    return [this.before.get(key), this.live(key)].every((provenance) => !provenance || isIncidental(key, provenance));
  }
}

export interface Resolution {
  accepted: Operation[];
  /** Credentials to remove although the change has no operation on them. */
  displaced: string[];
  /** If the change is a sign-out, the hosts that it signs out of. */
  signedOut?: Comparison;
  /** If the change is a login, the hosts that it logs in to. */
  loggedIn?: Comparison;
  /** The change was sent as a sign-out, but removed only visitors' cookies. */
  endsNoLogin?: boolean;
}

/** Decides which of a change's operations on credentials take effect. */
export function resolveConflicts(site: Comparison, operations: Operation[]): Resolution {
  const { kind, action, scope } = site.change;
  if (kind === 'write' && action !== 'login') {
    const groups = [...groupByHost(operations)];
    return { accepted: groups.flatMap(([host, group]) => acceptedWrites(site.within([host]), group)), displaced: [] };
  }
  const hosts = site.within(scope ?? (operations.length > 0 ? scopeOf(operations) : [WHOLE_SITE]));
  return kind === 'write' ? resolveLogin(hosts, operations) : resolveRemoval(hosts, operations);
}

function resolveRemoval(site: Comparison, operations: Operation[]): Resolution {
  const { change } = site;
  const { hasConcurrentLogin } = site;
  const wasNoLogin = ({ key }: Operation) =>
    isIncidental(key, site.before.get(key) ?? {}) && (hasConcurrentLogin || !site.live(key)?.login);
  const endsNoLogin =
    change.action !== 'logout' && !change.scope && operations.length > 0 && operations.every(wasNoLogin);
  const ignored = { accepted: [], displaced: [], endsNoLogin };
  // M10: ignore the site's refusal of a credential that the profile has since replaced.
  if (change.kind === 'refusal' && !operations.every(({ key, old }) => site.stillHas(key, old))) return ignored;
  // M9: a late sign-out is a duplicate, unless it removes a credential that was created by the change's epoch.
  const predatesIt = ({ key }: Operation) =>
    site.state.credentials.has(key) && (site.live(key)?.born ?? Number.POSITIVE_INFINITY) <= change.epoch;
  if (site.isBehind && !operations.some(predatesIt)) return ignored;

  // A sign-out never adds or replaces a credential.
  const accepted = operations.filter(({ item }) => !isCredential(item));
  const unseen = site.credentials.flatMap(([key]) => (site.before.has(key) ? [] : key));
  if (!endsNoLogin) return { accepted, displaced: unseen, signedOut: site };
  // M14: only visitors' cookies were removed, which ends no login.
  return {
    accepted: hasConcurrentLogin
      ? accepted.filter(({ key, old }) => site.stillHas(key, old) && site.isNoLogin(key))
      : accepted,
    displaced: site.credentials.some(([, { login }]) => login) ? [] : unseen,
    endsNoLogin,
  };
}

/** M14: a login is accepted whole, unless it missed a sign-out or another login. */
function resolveLogin(site: Comparison, operations: Operation[]): Resolution {
  const hadLogin = [...site.before.values()].some(({ login }) => login);
  if (site.isBehind || site.hasConcurrentLogin || (hadLogin && site.hasLostItsSignIn)) {
    const accepted = acceptedWrites(site, operations);
    const isWhole = !site.isBehind && accepted.length === operations.length && accepted.length > 0;
    return { accepted, displaced: [], loggedIn: isWhole ? site : undefined };
  }
  // Remove session cookies that the orb has not seen, since they may belong to a login that was not recognised.
  const isForeign = ([key, stored]: [string, StoredItem]) =>
    isCookieKey(key) && !site.before.has(key) && !isIncidental(key, stored);
  const setsCookies = operations.some(({ key, role }) => isCookieKey(key) && role !== 'carried');
  const displaced = setsCookies ? site.credentials.filter(isForeign).map(([key]) => key) : [];
  return { accepted: operations, displaced, loggedIn: site };
}

function acceptedWrites(site: Comparison, operations: Operation[]): Operation[] {
  const { state, change, before } = site;
  const isUntouched = ({ key, old }: Operation) => site.stillHas(key, old);

  if (site.isBehind) {
    // The orb missed a sign-out. It may update the credentials that survived it, but may not create any.
    const knowsAll = site.credentials.every(([key]) => !site.live(key) || site.stillHas(key, before.get(key)));
    return knowsAll ? operations.filter(({ key }) => state.credentials.has(key) && site.live(key)) : [];
  }

  // M17: the site has already invalidated the old token, so a leased renewal wins over concurrent plain writes.
  const isLeased = change.action === 'renewal' && isLatestLease(state.leases, change.leaseId);
  if (
    isLeased &&
    !site.hasConcurrentLogin &&
    operations.every(({ key, old }) => site.live(key) || site.stillHas(key, old))
  )
    return operations;

  if (!operations.some(({ key }) => isCookieKey(key))) {
    // Storage tokens merge one by one (M4). A new token is refused if the sign-in that produced it is gone.
    const lostItsSignIn = site.hasLostItsSignIn;
    return operations.filter((operation) => isUntouched(operation) && !(lostItsSignIn && !before.has(operation.key)));
  }

  return operations.every(isUntouched) && hasSameSignIn(site, operations) ? operations : [];
}

/** Whether the site's session cookies still match those that the orb had when it made the write (M2, M3). */
function hasSameSignIn(site: Comparison, operations: Operation[]): boolean {
  const isBesideSignIn =
    site.change.action !== 'login' &&
    operations.every(({ key, role }) => site.isNoLogin(key) && isIncidental(key, { visitor: role === 'visitor' }));
  if (isBesideSignIn) {
    // An incidental cookie, such as a cart, merges with any sign-in, unless its login has since been replaced.
    return [...site.before].every(([key, { login, loginId }]) => {
      const stored = site.live(key);
      return !login || site.stillHas(key, site.before.get(key)) || (!!stored?.login && stored.loginId === loginId);
    });
  }
  const keys = [...site.credentials.map(([key]) => key), ...site.before.keys()].filter(isCookieKey);
  return keys.every((key) => site.stillHas(key, site.before.get(key)) || site.isNoLogin(key));
}
