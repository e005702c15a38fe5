import type { Change, Operation, Receipt } from '../../../../shared/model/change.ts';
import { isCredential, isIncidental } from '../../../../shared/model/credential.ts';
import { fingerprintOfItem } from '../../../../shared/model/fingerprint.ts';
import { type Item, isCookieKey, sizeOf } from '../../../../shared/model/item.ts';
import { PART_SIZE } from '../../../../shared/model/limits.ts';
import { MAX_RENEWAL_ROUTES } from '../../../../shared/model/renewal-routes.ts';
import { isInScope, overlaps, scopeOf, WHOLE_SITE } from '../../../../shared/model/scope.ts';

const MAX_LOST = 256;
const LARGE_SIZE = 256 * 2 ** 10;

export interface Queued {
  change: Change;
  /** The server may have it, so it must never be altered. */
  sent?: true;
}

function credentialOperations(change: Change): Operation[] {
  const before = new Set(change.before.map(([key]) => key));
  return change.operations.filter(
    ({ key, old, item }) =>
      (before.has(key) || isCredential(item)) &&
      (change.action === 'login' || !(item && old?.print === fingerprintOfItem(item))),
  );
}

/** The credentials that Chrome held after a change. */
function fingerprintsAfter(change: Change): Map<string, string> {
  const fingerprints = new Map(change.before.map(([key, { print }]) => [key, print]));
  for (const { key, item } of change.operations)
    item && isCredential(item) ? fingerprints.set(key, fingerprintOfItem(item)) : fingerprints.delete(key);
  return fingerprints;
}

/** Whether two writes may be merged into one. A write after a login or renewal on the same hosts shares its priority. */
function haveSamePriority(first: Change, second: Change): boolean {
  const [earlier, later] = [credentialOperations(first), credentialOperations(second)];
  const hostsOf = (change: Change, operations: Operation[]) => change.scope ?? scopeOf(operations);
  const isWithin = (operations: Operation[], scope: string[]) => operations.every(({ key }) => isInScope(scope, key));
  if (!second.action) return !first.action || isWithin(later, hostsOf(first, earlier));
  if (!first.action)
    return second.action === 'login' ? isWithin(earlier, hostsOf(second, later)) : earlier.length === 0;
  return first.action === second.action && String(hostsOf(first, earlier)) === String(hostsOf(second, later));
}

/** One write with the effect of two, if the second began where the first ended. */
function coalesce(first: Change, second: Change): Change | undefined {
  if (first.kind !== 'write' || second.kind !== 'write' || !haveSamePriority(first, second)) return undefined;
  const isSignIn = (change: Change) => !!change.action || credentialOperations(change).length > 0;
  if (isSignIn(first) && isSignIn(second)) {
    const between = fingerprintsAfter(first);
    const continues =
      between.size === second.before.length && second.before.every(([key, { print }]) => between.get(key) === print);
    if (!continues || first.epoch !== second.epoch) return undefined;
  }

  const logins = [first, second].filter(({ action }) => action === 'login');
  const setByLogin = new Set(
    logins.flatMap(({ operations }) => operations.flatMap(({ key, role }) => (role ? [] : key))),
  );
  const withRole = (operation: Operation): Operation =>
    logins.length > 0 ? { ...operation, role: setByLogin.has(operation.key) ? undefined : 'carried' } : operation;
  const operations = new Map(first.operations.map((operation) => [operation.key, operation]));
  for (const next of second.operations) {
    const earlier = operations.get(next.key);
    if (earlier && (earlier.item ? fingerprintOfItem(earlier.item) : undefined) !== next.old?.print) return undefined;
    const old = earlier ? earlier.old : next.old;
    old || next.item ? operations.set(next.key, { ...next, old }) : operations.delete(next.key);
  }
  const base = isSignIn(first) ? first : second;
  const learned = [...(first.learned ?? []), ...(second.learned ?? [])].slice(-MAX_RENEWAL_ROUTES);
  return {
    ...base,
    id: second.id,
    action: first.action ?? second.action,
    scope: first.scope ?? second.scope,
    loginId: second.loginId ?? first.loginId,
    uncoordinated: first.uncoordinated ?? second.uncoordinated,
    learned: learned.length > 0 ? learned : undefined,
    operations: [...operations.values()].map(withRole),
  };
}

/** One site's unacknowledged changes, oldest first. */
export class Queue {
  constructor(
    public entries: Queued[] = [],
    /**
     * Credentials from this orb that the server refused or the agent reverts. Changes based on them must not be sent
     * (M2).
     */
    public lost: [key: string, print: string][] = [],
  ) {}

  /** False if the change was dropped, because it is empty or cancels out an earlier one. */
  add(change: Change): boolean {
    this.dropBuiltOnLost(change);
    if (change.kind === 'write' && change.operations.length === 0 && change.action !== 'login') return false;
    if (this.cancelsLastSignIn(change)) return false;
    const last = this.entries.at(-1);
    const both = last && !last.sent && coalesce(last.change, change);
    if (both) last.change = both;
    else this.entries.push({ change });
    return true;
  }

  /** The change to send now. A large one is cut first, its credentials staying together in the first part. */
  take(newId: () => string): Change | undefined {
    const [head] = this.entries;
    if (!head || head.sent) return head?.change;
    const part = new Set(credentialOperations(head.change));
    const rest: Operation[] = [];
    let size = 0;
    for (const operation of head.change.operations) {
      if (size < PART_SIZE || part.has(operation)) part.add(operation);
      else rest.push(operation);
      size += sizeOf(operation.item) + operation.key.length;
    }
    if (rest.length === 0) {
      head.sent = true;
      return head.change;
    }
    const change = { ...head.change, operations: [...part] };
    const { site, epoch, before } = change;
    head.change = { id: newId(), site, kind: 'write', epoch, before, operations: rest };
    this.entries.unshift({ change, sent: true });
    return change;
  }

  /** Takes the oldest change out, and returns how far the epochs of everything after it have moved. */
  acknowledge(change: Change, receipt: Receipt): number {
    this.entries.shift();
    const refused = new Set(receipt.refused);
    this.lose(change.operations.filter(({ key }) => refused.has(key)));
    const shift = change.kind === 'write' ? 0 : receipt.epoch - (change.epoch + 1);
    for (const later of this.entries) {
      if (later.sent) continue;
      later.change.epoch = Math.max(0, later.change.epoch + shift);
      this.dropBuiltOnLost(later.change);
    }
    return shift;
  }

  /** Tells which keys Chrome must keep as they are until the server has answered. */
  awaited(): (key: string, isCredential: boolean) => boolean {
    if (this.entries.length === 0) return () => false;
    const changes = this.entries.map(({ change }) => change);
    const keys = new Set(changes.flatMap(({ operations }) => operations.map(({ key }) => key)));
    const signedOut = changes.flatMap(({ kind, scope, operations }) =>
      kind === 'write' ? [] : (scope ?? (operations.length > 0 ? scopeOf(operations) : WHOLE_SITE)),
    );
    const cookiesSet = scopeOf(changes.flatMap(credentialOperations).filter(({ key }) => isCookieKey(key)));
    return (key, credential) =>
      keys.has(key) || (credential && (isInScope(signedOut, key) || (isCookieKey(key) && isInScope(cookiesSet, key))));
  }

  lose(operations: readonly Pick<Operation, 'key' | 'item'>[]): void {
    for (const { key, item } of operations) if (item) this.lost.push([key, fingerprintOfItem(item)]);
    this.lost = this.lost.slice(-MAX_LOST);
  }

  logsInWith(key: string): boolean {
    return this.entries.some(
      ({ change }) => change.action === 'login' && change.operations.some((written) => written.key === key),
    );
  }

  hasWritten({ value }: Item): boolean {
    return this.entries.some(({ change }) => change.operations.some(({ item }) => item?.value === value));
  }

  get loginIds(): (string | undefined)[] {
    return this.entries.flatMap(({ change }) => change.loginId ?? []);
  }

  get credentialKeys(): string[] {
    return this.entries.flatMap(({ change }) => credentialOperations(change).map(({ key }) => key));
  }

  /** Whether the oldest change is large, and has no credential in it. */
  get isNextLarge(): boolean {
    const change = this.entries[0]?.change;
    const size = change?.operations.reduce((sum, { item }) => sum + sizeOf(item), 0) ?? 0;
    return !!change && size > LARGE_SIZE && credentialOperations(change).length === 0;
  }

  get signsOut(): boolean {
    return this.entries.some(({ change }) => change.kind !== 'write');
  }

  private dropBuiltOnLost(change: Change): void {
    if (change.kind !== 'write' || this.lost.length === 0) return;
    const lost = change.before.filter(([key, { print }]) =>
      this.lost.some((each) => each[0] === key && each[1] === print),
    );
    const isTouched = (key: string) => change.operations.some((operation) => operation.key === key);
    const isLogin = change.action === 'login';
    // A login still counts after a refused visitor's cookie, and so does a leased renewal after a refused rewrite.
    const matters = ([key, seen]: Change['before'][number]) =>
      isLogin ? !!seen.login && !isTouched(key) : !change.leaseId && (isTouched(key) || !isIncidental(key, seen));
    const lostHosts = scopeOf(lost.filter(matters).map(([key]) => ({ key })));
    const isWhole = isLogin && overlaps(lostHosts, change.scope ?? [WHOLE_SITE]);
    const dropped = credentialOperations(change).filter(({ key }) => isWhole || isInScope(lostHosts, key));
    if (dropped.length === 0 && !isWhole) {
      if (isLogin) this.lost = this.lost.filter(([key]) => !isTouched(key));
      return;
    }
    this.lose(dropped);
    change.operations = change.operations.filter((operation) => !dropped.includes(operation));
    change.action = undefined;
  }

  /**
   * A site that sets and removes a credential without pause would fill the queue with sign-outs. After one that is
   * still unsent, a credential that came and went adds nothing.
   */
  private cancelsLastSignIn(signOut: Change): boolean {
    const [earlier, last] = this.entries.slice(-2);
    if (signOut.kind !== 'sign-out' || earlier?.change.kind !== 'sign-out' || earlier.sent || !last) return false;
    const isCovered = ({ key }: Operation) => earlier.change.operations.some((removal) => removal.key === key);
    const both = credentialOperations(signOut).every(isCovered) && coalesce(last.change, { ...signOut, kind: 'write' });
    if (!both || credentialOperations(both).length > 0) return false;
    // What else the two wrote moves ahead of the sign-out, so that the next round finds the same two at the end.
    this.entries.splice(-2);
    const rest = { ...both, action: undefined };
    const touchesSameKey = rest.operations.some(isCovered);
    if (touchesSameKey) this.entries.push(earlier);
    this.add(rest);
    if (!touchesSameKey) this.entries.push(earlier);
    return true;
  }
}
