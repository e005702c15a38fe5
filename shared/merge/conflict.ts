import { isCredential } from '../model/credential.ts';
import { printOf } from '../model/fingerprint.ts';
import { expiryOf, isCookieKey, isExpired } from '../model/item.ts';
import type { Change, Operation, Seen } from './change.ts';
import type { Held, SiteState } from './site-state.ts';

/** Sets a change's base against what the site holds now. Values are compared; an expired item counts as absent. */
export class Comparison {
  readonly before: Map<string, Seen>;

  constructor(
    readonly state: SiteState,
    readonly change: Change,
    readonly now: number,
  ) {
    this.before = new Map(change.before);
  }

  get isBehind(): boolean {
    return this.change.epoch < this.state.epoch;
  }

  live(key: string): Held | undefined {
    const held = this.state.items.get(key);
    return held && !isExpired(expiryOf(held.item), this.now) ? held : undefined;
  }

  /** Whether the site still holds, under this key, what the orb saw there. */
  holds(key: string, seen: Seen | null | undefined): boolean {
    const held = this.state.items.get(key);
    if (held && seen && printOf(held.item) === seen.print) return true;
    return !this.live(key) && (!seen || isExpired(seen.expires, this.now));
  }

  /** A renewal of the same value is left out: it syncs like any other item and never conflicts. */
  touchesCredential({ key, old, item }: Operation): boolean {
    if (item && old && old.print === printOf(item) && this.live(key)) return false;
    return this.before.has(key) || isCredential(item) || (this.state.credentials.has(key) && !!this.live(key));
  }
}

export type Verdict =
  | { kind: 'write'; accepted: Operation[] }
  | { kind: 'sign-out'; accepted: Operation[]; unseen: string[] }
  | { kind: 'ignored'; accepted: [] };

/** The merge table: which of a change's operations on credentials take effect. */
export function judge(site: Comparison, operations: Operation[]): Verdict {
  if (site.change.kind === 'write') return { kind: 'write', accepted: acceptedWrites(site, operations) };
  if (!isSignOut(site, operations)) return { kind: 'ignored', accepted: [] };
  const unseen = [...site.state.credentials.keys()].filter((key) => !site.before.has(key));
  // A sign-out only ever takes credentials away.
  return { kind: 'sign-out', accepted: operations.filter(({ item }) => !isCredential(item)), unseen };
}

function isSignOut(site: Comparison, removals: Operation[]): boolean {
  // M10: the site turned down a credential that the profile has since replaced.
  if (site.change.kind === 'refusal' && !removals.every(({ key, old }) => site.holds(key, old))) return false;
  if (!site.isBehind) return true;
  // M9: it has already happened unless something that it removes has lived since before it.
  return removals.some(({ key }) => {
    const held = site.state.credentials.has(key) && site.live(key);
    return held && held.born <= site.change.epoch;
  });
}

function acceptedWrites(site: Comparison, operations: Operation[]): Operation[] {
  const { state, before } = site;
  const isUntouched = ({ key, old }: Operation) => site.holds(key, old);

  if (site.isBehind) {
    // It missed a sign-out, so it may carry on with what that left in place, and create nothing.
    const knowsAll = state.liveCredentials(site.now).every(([key]) => site.holds(key, before.get(key)));
    return knowsAll ? operations.filter(({ key }) => state.credentials.has(key) && site.live(key)) : [];
  }

  if (!operations.some(({ key }) => isCookieKey(key))) {
    // M4. Equal epochs can count different sign-outs, so a new token also needs the sign-in that it grew from.
    const lostItsSignIn = [...before].some(([key, seen]) => !site.live(key) && !site.holds(key, seen));
    return operations.filter((operation) => isUntouched(operation) && !(lostItsSignIn && !before.has(operation.key)));
  }

  const cookies = [...state.credentials.keys(), ...before.keys()].filter(isCookieKey);
  const isFirst =
    cookies.every((key) => site.holds(key, before.get(key))) &&
    operations.every((operation) => isCookieKey(operation.key) || isUntouched(operation));
  return isFirst ? operations : [];
}
