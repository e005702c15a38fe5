import type { Change, ObservedValue, Operation } from '../model/change.ts';
import { isCredential, isIncidental } from '../model/credential.ts';
import { fingerprintOfItem } from '../model/fingerprint.ts';
import { expiryOf, isCookieKey, isExpired } from '../model/item.ts';
import { groupByHost, isInScope, type Scope, scopeOf, WHOLE_SITE } from '../model/scope.ts';
import { missedSignOut } from '../model/sign-outs.ts';
import type { SiteState, StoredItem } from '../model/site-state.ts';
import { isLatestLease } from './leases.ts';

/**
 * Sets a change's base against what the site holds now, on some of its hosts (M13). Values are compared; an expired
 * item counts as absent.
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

  /** Whether someone has logged in on these hosts without the orb's knowing. */
  get hasConcurrentLogin(): boolean {
    const known = new Set(this.change.before.map(([, { loginId }]) => loginId));
    return this.credentials.some(([key, { login, loginId }]) => {
      const observed = this.before.get(key);
      if (!login || !this.live(key) || this.stillHas(key, observed)) return false;
      return loginId ? !known.has(loginId) : !observed || !!observed.visitor;
    });
  }

  /** Whether a sign-in that the orb held is gone. Equal epochs can count different sign-outs, so they do not show all. */
  get hasLostItsSignIn(): boolean {
    return [...this.before].some(
      ([key, observed]) => !this.live(key) && !this.stillHas(key, observed) && !isIncidental(key, observed),
    );
  }

  live(key: string): StoredItem | undefined {
    const stored = this.state.items.get(key);
    return stored && !isExpired(expiryOf(stored.item), this.now) ? stored : undefined;
  }

  /** Whether the site still holds, under this key, what the orb saw there. */
  stillHas(key: string, observed: ObservedValue | null | undefined): boolean {
    const stored = this.state.items.get(key);
    if (stored && observed && fingerprintOfItem(stored.item) === observed.print) return true;
    return !this.live(key) && (!observed || isExpired(observed.expires, this.now));
  }

  /** A new expiry for the same value is left out: it syncs like any other item and never conflicts. */
  touchesCredential({ key, old, item }: Operation): boolean {
    const isSameValue = item && old && old.print === fingerprintOfItem(item) && this.live(key);
    if (isSameValue && this.change.action !== 'login') return false;
    return this.before.has(key) || isCredential(item) || (this.state.credentials.has(key) && !!this.live(key));
  }

  /** Whether neither the orb nor the site has more than a visitor's or an incidental cookie under this key. */
  isNoLogin(key: string): boolean {
    return [this.before.get(key), this.live(key)].every((provenance) => !provenance || isIncidental(key, provenance));
  }
}

export interface Resolution {
  accepted: Operation[];
  /** Credentials that go although the change does not name them. */
  displaced: string[];
  /** The hosts that the change signs out of, if it does. */
  signedOut?: Comparison;
  /** The hosts that it logs in to, if it does. */
  loggedIn?: Comparison;
  /** It came as a sign-out, but removed only visitors' cookies. */
  endsNoLogin?: boolean;
}

/** The merge table: which of a change's operations on credentials take effect. */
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
  // M10: the site turned down a credential that the profile has since replaced.
  if (change.kind === 'refusal' && !operations.every(({ key, old }) => site.stillHas(key, old))) return ignored;
  // M9: it has already happened unless something that it removes has lived since before it.
  const predatesIt = ({ key }: Operation) =>
    site.state.credentials.has(key) && (site.live(key)?.born ?? Number.POSITIVE_INFINITY) <= change.epoch;
  if (site.isBehind && !operations.some(predatesIt)) return ignored;

  // A sign-out only ever takes credentials away.
  const accepted = operations.filter(({ item }) => !isCredential(item));
  const unseen = site.credentials.flatMap(([key]) => (site.before.has(key) ? [] : key));
  if (!endsNoLogin) return { accepted, displaced: unseen, signedOut: site };
  // M14: only visitors' cookies went, which ends no login.
  return {
    accepted: hasConcurrentLogin
      ? accepted.filter(({ key, old }) => site.stillHas(key, old) && site.isNoLogin(key))
      : accepted,
    displaced: site.credentials.some(([, { login }]) => login) ? [] : unseen,
    endsNoLogin,
  };
}

/** M14: only a sign-out or an earlier login stands in a login's way. */
function resolveLogin(site: Comparison, operations: Operation[]): Resolution {
  const hadLogin = [...site.before.values()].some(({ login }) => login);
  if (site.isBehind || site.hasConcurrentLogin || (hadLogin && site.hasLostItsSignIn)) {
    const accepted = acceptedWrites(site, operations);
    const isWhole = !site.isBehind && accepted.length === operations.length && accepted.length > 0;
    return { accepted, displaced: [], loggedIn: isWhole ? site : undefined };
  }
  // A session cookie that the orb has not seen may be half of a login that nobody recognised.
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
    // It missed a sign-out, so it may carry on with what that left in place, and create nothing.
    const knowsAll = site.credentials.every(([key]) => !site.live(key) || site.stillHas(key, before.get(key)));
    return knowsAll ? operations.filter(({ key }) => state.credentials.has(key) && site.live(key)) : [];
  }

  // M17: the site has already retired the old token, so nothing that was merely written meanwhile may beat the new one.
  const isLeased = change.action === 'renewal' && isLatestLease(state.leases, change.leaseId);
  if (
    isLeased &&
    !site.hasConcurrentLogin &&
    operations.every(({ key, old }) => site.live(key) || site.stillHas(key, old))
  )
    return operations;

  if (!operations.some(({ key }) => isCookieKey(key))) {
    // M4. A new token also needs the sign-in that it grew from.
    const lostItsSignIn = site.hasLostItsSignIn;
    return operations.filter((operation) => isUntouched(operation) && !(lostItsSignIn && !before.has(operation.key)));
  }

  return operations.every(isUntouched) && hasSameSignIn(site, operations) ? operations : [];
}

/** Whether the cookies that a write leaves alone still make up the sign-in on which it was made (M2, M3). */
function hasSameSignIn(site: Comparison, operations: Operation[]): boolean {
  const isBesideSignIn =
    site.change.action !== 'login' &&
    operations.every(({ key, role }) => site.isNoLogin(key) && isIncidental(key, { visitor: role === 'visitor' }));
  if (isBesideSignIn) {
    // A cart or the like fits in beside any sign-in, unless it was got under a login that has since been replaced.
    return [...site.before].every(([key, { login, loginId }]) => {
      const stored = site.live(key);
      return !login || site.stillHas(key, site.before.get(key)) || (!!stored?.login && stored.loginId === loginId);
    });
  }
  const keys = [...site.credentials.map(([key]) => key), ...site.before.keys()].filter(isCookieKey);
  return keys.every((key) => site.stillHas(key, site.before.get(key)) || site.isNoLogin(key));
}
