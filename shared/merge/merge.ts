import { isCredential, provesLogin } from '../model/credential.ts';
import { isIdentical, sizeOf } from '../model/item.ts';
import { MAX_ITEM_SIZE, MAX_SITE_SIZE } from '../model/limits.ts';
import type { Change, Operation, Receipt } from './change.ts';
import { Comparison, judge } from './conflict.ts';
import type { Delta, Held, SiteState } from './site-state.ts';

export interface Plan {
  /** Null when the site stays as it is. */
  delta: Delta | null;
  receipt: Receipt;
  signedOut: boolean;
}

/**
 * Decides what a change does to a site, and alters nothing. The caller answers a change ID that it knows with the
 * receipt that it kept. `space` is how much the profile may still grow.
 */
export function merge(state: SiteState, change: Change, now: number, space = Number.POSITIVE_INFINITY): Plan {
  const site = new Comparison(state, change, now);
  const credentials: Operation[] = [];
  const others: Operation[] = [];
  for (const operation of change.operations) {
    if (site.touchesCredential(operation)) credentials.push(operation);
    else if (site.holds(operation.key, operation.old)) others.push(operation);
  }

  const verdict = judge(site, credentials);
  const signedOut = verdict.kind === 'sign-out';
  const epoch = signedOut ? Math.max(state.epoch, change.epoch) + 1 : state.epoch;
  const accepted = new Set<Operation>(verdict.accepted);
  const refused = credentials
    .filter((operation) => !accepted.has(operation) && operation.item?.value !== site.live(operation.key)?.item.value)
    .map(({ key }) => key);

  const next = new Map<string, Held | null>();
  if (signedOut) for (const key of verdict.unseen) next.set(key, null);
  const { fitting, tooLarge } = fit(state, verdict.accepted, others, Math.min(space, MAX_SITE_SIZE - state.size));
  for (const { key, item } of fitting) {
    const replaced = state.credentials.has(key) ? site.live(key) : undefined;
    const login = item && isCredential(item) && (replaced?.login || provesLogin(item));
    next.set(key, item && { item, born: replaced?.born ?? epoch, ...(login && { login: true }) });
  }
  if (change.action === 'logout' && signedOut) markLogin(state, next, false);
  if (change.action === 'login' && refused.length === 0 && !site.isBehind) markLogin(state, next, true);

  const delta = difference(state, next, epoch);
  return { delta, signedOut, receipt: { epoch: epochOfOrb(site, signedOut, next, epoch), refused, tooLarge } };
}

/** Credentials fit together or not at all, so that a limit cannot mix two sign-ins. What shrinks always fits. */
function fit(state: SiteState, credentials: Operation[], others: Operation[], space: number) {
  const fitting: Operation[] = [];
  const tooLarge: string[] = [];
  let left = space;
  for (const group of [credentials, ...others.map((operation) => [operation])]) {
    const growth = group.reduce((sum, { key, item }) => sum + sizeOf(item) - sizeOf(state.items.get(key)?.item), 0);
    const fits = (growth <= 0 || growth <= left) && group.every(({ item }) => sizeOf(item) <= MAX_ITEM_SIZE);
    if (fits) left -= growth;
    for (const operation of group) fits ? fitting.push(operation) : tooLarge.push(operation.key);
  }
  return { fitting, tooLarge };
}

/** A login that sets no credential has promoted the session that the visitor already had. */
function markLogin(state: SiteState, next: Map<string, Held | null>, login: boolean): void {
  const written = [...next].filter(([, held]) => isCredential(held?.item));
  const left = [...state.credentials].filter(([key]) => !next.has(key));
  for (const [key, held] of login && written.length > 0 ? written : left) {
    if (held) next.set(key, { item: held.item, born: held.born, ...(login && { login }) });
  }
}

function difference(state: SiteState, next: Map<string, Held | null>, epoch: number): Delta | null {
  const delta: Delta = { epoch, put: [], remove: [] };
  for (const [key, held] of next) {
    const current = state.items.get(key);
    if (isIdentical(current?.item, held?.item) && current?.login === held?.login) continue;
    held ? delta.put.push(held) : delta.remove.push(key);
  }
  return delta.put.length > 0 || delta.remove.length > 0 || epoch !== state.epoch ? delta : null;
}

/**
 * An orb counts its own sign-out at once. If that leaves it with exactly the profile's credentials, it has caught up
 * with every earlier sign-out too, and the sign-in that follows in its queue is fresh (M8).
 */
function epochOfOrb(site: Comparison, signedOut: boolean, next: Map<string, Held | null>, epoch: number): number {
  const { change } = site;
  if (!signedOut) return change.kind === 'sign-out' ? change.epoch + 1 : change.epoch;
  const removed = new Set(change.operations.map(({ key }) => key));
  const caughtUp = change.before.every(
    ([key, seen]) => removed.has(key) || (next.get(key) !== null && site.holds(key, seen)),
  );
  return caughtUp ? epoch : change.epoch + 1;
}
