import type { Change, Operation, Receipt } from '../../shared/merge/change.ts';
import { isCredential } from '../../shared/model/credential.ts';
import { printOf } from '../../shared/model/fingerprint.ts';
import { isCookieKey, sizeOf } from '../../shared/model/item.ts';
import { PART_SIZE } from '../../shared/model/limits.ts';

export interface Queued {
  change: Change;
  /** The server may have it, so it must never be altered. */
  sent?: true;
}

function credentialOperations(change: Change): Operation[] {
  const before = new Set(change.before.map(([key]) => key));
  return change.operations.filter(
    ({ key, old, item }) => (before.has(key) || isCredential(item)) && !(item && old?.print === printOf(item)),
  );
}

/** The credentials that Chrome held after a change. */
function printsAfter(change: Change): Map<string, string> {
  const prints = new Map(change.before.map(([key, { print }]) => [key, print]));
  for (const { key, item } of change.operations)
    item && isCredential(item) ? prints.set(key, printOf(item)) : prints.delete(key);
  return prints;
}

/** One write with the effect of two, if the second began where the first ended. */
function coalesce(first: Change, second: Change): Change | undefined {
  if (first.kind !== 'write' || second.kind !== 'write') return undefined;
  const isSignIn = (change: Change) => !!change.action || credentialOperations(change).length > 0;
  if (isSignIn(first) && isSignIn(second)) {
    const between = printsAfter(first);
    const continues =
      between.size === second.before.length && second.before.every(([key, { print }]) => between.get(key) === print);
    if (!continues || first.epoch !== second.epoch) return undefined;
  }

  const operations = new Map(first.operations.map((operation) => [operation.key, operation]));
  for (const next of second.operations) {
    const earlier = operations.get(next.key);
    if (earlier && (earlier.item ? printOf(earlier.item) : undefined) !== next.old?.print) return undefined;
    const old = earlier ? earlier.old : next.old;
    old || next.item ? operations.set(next.key, { ...next, old }) : operations.delete(next.key);
  }
  const base = isSignIn(first) ? first : second;
  return { ...base, id: second.id, action: first.action ?? second.action, operations: [...operations.values()] };
}

/** One site's unacknowledged changes, oldest first. */
export class Queue {
  constructor(
    public entries: Queued[] = [],
    /** Credentials of this orb that the server refused or the agent undoes. What was built on them must not be sent (M2). */
    public lost: [key: string, print: string][] = [],
  ) {}

  /** False if the change was folded away and will never count at the server. */
  add(change: Change): boolean {
    this.dropBuiltOnLost(change);
    if (change.kind === 'write' && change.operations.length === 0 && !change.action) return false;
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
    head.change = { ...head.change, id: newId(), kind: 'write', action: undefined, operations: rest };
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
    const signsOut = changes.some(({ kind }) => kind !== 'write');
    const signsIn = changes.some((change) => credentialOperations(change).some(({ key }) => isCookieKey(key)));
    return (key, credential) => keys.has(key) || (credential && (signsOut || (signsIn && isCookieKey(key))));
  }

  lose(operations: readonly Pick<Operation, 'key' | 'item'>[]): void {
    for (const { key, item } of operations) if (item) this.lost.push([key, printOf(item)]);
  }

  logsInWith(key: string): boolean {
    return this.entries.some(
      ({ change }) => change.action === 'login' && change.operations.some((written) => written.key === key),
    );
  }

  get touchesCredentials(): boolean {
    return this.entries.some(({ change }) => change.kind !== 'write' || credentialOperations(change).length > 0);
  }

  private dropBuiltOnLost(change: Change): void {
    const isLost = ([key, seen]: Change['before'][number]) =>
      this.lost.some(([lost, print]) => lost === key && print === seen.print);
    if (change.kind !== 'write' || !change.before.some(isLost)) return;
    const dropped = credentialOperations(change);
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
