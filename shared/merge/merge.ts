import type { Change, Operation, Receipt } from '../model/change.ts';
import { isCredential } from '../model/credential.ts';
import { isCookieKey, isIdentical, sizeOf } from '../model/item.ts';
import { MAX_ITEM_SIZE, MAX_SITE_SIZE } from '../model/limits.ts';
import { type RenewalRoute, withRoutes } from '../model/renewal-routes.ts';
import { isInScope, scopeOf } from '../model/scope.ts';
import { withSignOut } from '../model/sign-outs.ts';
import type { Delta, SiteState, StoredItem } from '../model/site-state.ts';
import { surplusCookies } from './ageing.ts';
import { Comparison, type Resolution, resolveConflicts } from './conflict.ts';
import { isSameProvenance, provenanceAfter, provenanceAfterLogin } from './provenance.ts';

// An orb's epoch can be ahead of a site's after the server is restored from a backup. The lead is capped, so that no
// orb can push the epoch beyond the safe integers (D5).
const MAX_EPOCH_LEAD = 1_000_000;
const EPOCH_WITHOUT_LEAD = 2 ** 48;

export interface Plan {
  /** Null when the site stays as it is. */
  delta: Delta | null;
  receipt: Receipt;
  signedOut: boolean;
}

/**
 * Decides what a change does to a site, without mutating anything. The caller must answer a repeated change ID with its
 * stored receipt instead. `space` is how much the profile may still grow.
 */
export function merge(state: SiteState, given: Change, now: number, space = Number.POSITIVE_INFINITY): Plan {
  const lead = state.epoch < EPOCH_WITHOUT_LEAD ? MAX_EPOCH_LEAD : 0;
  const change = { ...given, epoch: Math.min(given.epoch, state.epoch + lead) };
  const site = new Comparison(state, change, now);
  const credentials: Operation[] = [];
  const others: Operation[] = [];
  for (const operation of change.operations) {
    if (site.touchesCredential(operation)) credentials.push(operation);
    else if (site.stillHas(operation.key, operation.old)) others.push(operation);
  }

  const resolution = resolveConflicts(site, credentials);
  const { signedOut, loggedIn } = resolution;
  const epoch = signedOut ? Math.max(state.epoch, change.epoch) + 1 : state.epoch;
  const accepted = new Set<Operation>(resolution.accepted);
  const refused = credentials
    .filter((operation) => !accepted.has(operation) && operation.item?.value !== site.live(operation.key)?.item.value)
    .map(({ key }) => key);

  const next = new Map<string, StoredItem | null>(resolution.displaced.map((key) => [key, null]));
  const { fitting, tooLarge } = splitBySizeLimits(
    state,
    resolution.accepted,
    others,
    Math.min(space, MAX_SITE_SIZE - state.size),
  );
  for (const operation of fitting) {
    const { key, item } = operation;
    const replaced = state.credentials.has(key) ? site.live(key) : undefined;
    const age = item?.kind === 'cookie' && !isCredential(item) && { changedAt: now };
    next.set(
      key,
      item && { item, born: replaced?.born ?? epoch, ...age, ...provenanceAfter(change, operation, replaced) },
    );
  }
  if (fitting.some(({ key }) => isCookieKey(key) && !state.items.has(key))) {
    for (const key of surplusCookies(new Map([...state.cookies, ...next]))) next.set(key, null);
  }
  if (signedOut && change.action === 'logout') markLogout(signedOut, next);
  if (loggedIn) markLogin(loggedIn, next);

  const signOuts = signedOut && withSignOut(state.signOuts, signedOut.scope, epoch);
  const routes = withRoutes(state.routes, acceptedRoutes(state, change, next));
  const delta: Delta = { epoch, ...difference(state, next), signOuts, ...(routes !== state.routes && { routes }) };
  const isChanged = delta.put.length > 0 || delta.remove.length > 0 || signOuts || delta.routes;
  const receipt = { epoch: epochOfOrb(change, resolution, next, epoch), refused, tooLarge };
  return { delta: isChanged ? delta : null, signedOut: !!signedOut, receipt };
}

/** The receipt for a change that is refused entirely. */
export function refusalOf(change: Change): Receipt {
  return { epoch: change.epoch, refused: change.operations.map(({ key }) => key), tooLarge: [] };
}

/** Whether a change only replaces existing credentials with their renewed values (P8). */
export function isOnlyRenewal(state: SiteState, { kind, action, operations }: Change): boolean {
  const replaced = operations.filter(({ key, item }) => state.credentials.has(key) && isCredential(item));
  const scope = scopeOf(replaced);
  const isPartOfIt = ({ key, item }: Operation) =>
    isInScope(scope, key) && (item ? isCredential(item) : state.credentials.has(key));
  return kind === 'write' && action === 'renewal' && operations.every(isPartOfIt);
}

/**
 * Credentials are accepted all together or not at all, so that a limit cannot mix two sign-ins. An operation that
 * shrinks the site always fits.
 */
function splitBySizeLimits(state: SiteState, credentials: Operation[], others: Operation[], space: number) {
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

/** Accepts a learned route only with a write, and only for a credential of the site or an unstored token (D5). */
function acceptedRoutes(state: SiteState, change: Change, next: Map<string, StoredItem | null>): RenewalRoute[] {
  const { learned = [], operations } = change;
  if (operations.length === 0 || (state.items.size === 0 && ![...next.values()].some(Boolean))) return [];
  return learned.filter(({ key }) => key === '' || state.credentials.has(key) || isCredential(next.get(key)?.item));
}

/** Clears the provenance of the credentials that survive a logout, so that they no longer count as signed in. */
function markLogout(site: Comparison, next: Map<string, StoredItem | null>): void {
  for (const [key, { item, born }] of site.credentials) if (!next.has(key)) next.set(key, { item, born });
}

function markLogin(site: Comparison, next: Map<string, StoredItem | null>): void {
  const { loginId = site.change.id, operations } = site.change;
  const after = new Map<string, StoredItem | null>([...site.credentials, ...next]);
  const credentials = [...after.keys()].filter((key) => isCredential(after.get(key)?.item));
  for (const [key, provenance] of provenanceAfterLogin(
    loginId,
    operations,
    credentials,
    (key) => after.get(key) ?? {},
  )) {
    const stored = after.get(key);
    if (stored) next.set(key, { item: stored.item, born: stored.born, ...provenance });
  }
}

function difference(state: SiteState, next: Map<string, StoredItem | null>): Pick<Delta, 'put' | 'remove'> {
  const put: StoredItem[] = [];
  const remove: string[] = [];
  for (const [key, stored] of next) {
    const current = state.items.get(key);
    if (isIdentical(current?.item, stored?.item) && isSameProvenance(current ?? {}, stored ?? {})) continue;
    stored ? put.push(stored) : remove.push(key);
  }
  return { put, remove };
}

/**
 * The epoch for the receipt. An orb raises its own epoch by one when it signs out. If it is then left with exactly the
 * profile's credentials on those hosts, it has caught up with all earlier sign-outs, so its next login counts (M8).
 */
function epochOfOrb(
  change: Change,
  resolution: Resolution,
  next: Map<string, StoredItem | null>,
  epoch: number,
): number {
  const site = resolution.signedOut;
  if (!site) return change.kind === 'sign-out' && !resolution.endsNoLogin ? change.epoch + 1 : change.epoch;
  const removed = new Set(change.operations.map(({ key }) => key));
  const caughtUp = [...site.before].every(
    ([key, observed]) => removed.has(key) || (next.get(key) !== null && site.stillHas(key, observed)),
  );
  return caughtUp ? epoch : change.epoch + 1;
}
