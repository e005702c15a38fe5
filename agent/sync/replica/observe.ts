import { provenanceAfter, provenanceAfterLogin } from '../../../shared/merge/provenance.ts';
import { isCredential } from '../../../shared/model/credential.ts';
import { expiryOf, type Item, isExpired, isIdentical, sizeOf } from '../../../shared/model/item.ts';
import { MAX_ITEM_SIZE } from '../../../shared/model/limits.ts';
import { withRoutes } from '../../../shared/model/renewal-routes.ts';
import { isInScope, scopeOf } from '../../../shared/model/scope.ts';
import type { Burst, Edit, Write } from './burst.ts';
import { type Base, type Draft, draftChanges } from './changes.ts';
import { interpret, type Reading } from './interpret.ts';
import { editsOfLogin, visitorsCookies } from './logins.ts';
import { putBack, takeEcho } from './orders.ts';
import { LOGOUT_MS } from './recollection.ts';
import type { SentRenewal } from './renewals/sent-renewal.ts';
import type { SiteReplica } from './site-replica.ts';
import { baseOf, baseProvenanceOf } from './slots.ts';

/** A write this soon after one that the agent made is taken for an answer to it. */
const ANSWER_MS = 25;

export function baseNow(site: SiteReplica): Base {
  const held = site.slots.heldCredentials();
  const provenance = new Map([...held.keys()].map((key) => [key, baseProvenanceOf(site.slots.get(key))]));
  const missing = new Set([...held.keys()].filter((key) => site.slots.get(key).missing));
  return { held, provenance, missing, epoch: site.chromeEpoch };
}

/**
 * Records what Chrome did, and queues the part of it that was not the agent's own doing. `interrupted` are
 * credentials that an earlier agent was writing when it died.
 */
export function observe(site: SiteReplica, burst: Burst, interrupted: readonly string[] = []): void {
  const { cause, at: now = site.around.now() } = burst;
  const shared = burst.writes.flatMap(({ key }) => (site.slots.get(key).kept ? [] : key));
  const { edits, base } = record(site, burst);
  if (cause.by === 'clear') return;
  const isLocal = ({ key, old, item }: Edit) => site.keepsToItself(key, item ?? old);

  const reading = interpret(edits, {
    ...base,
    cause,
    now,
    past: site.past,
    routes: site.routes,
    tokenHistory: site.tokenHistory,
    renewal: [...site.renewals].findLast((renewal) => renewal.explains(edits, cause, now)),
  });
  for (const { key, item } of edits) if (isCredential(item) || cause.by === 'response') site.past.noteWritten(key, now);
  // Half of the agent's sign-in and half of the site's cannot be told apart, so only a sign-out is sent.
  if (interrupted.length > 0)
    reading.undone = edits.filter(({ old, item }) => isCredential(item) || (isCredential(old) && !reading.ending));
  if (edits.length > 0 && (site.queue.entries.length > 0 || now - site.echoedAt < ANSWER_MS)) site.pacer.markRestless();
  for (const key of interrupted) if (!edits.some((edit) => edit.key === key)) base.held.delete(key);

  // A false login in a cleared orb would cost every orb the real one, so a page must confirm that of a navigation.
  const isInDoubt =
    site.isCleared &&
    (!edits.some(({ item }) => isCredential(item)) || (cause.by === 'response' && cause.exchange.isNavigation));
  // A logout ends what such an orb still shared with the others.
  const loggedOut = reading.ending?.isLogout ? reading.ending.edits.filter(({ key }) => shared.includes(key)) : [];

  if (reading.login && !site.around.readOnly && !isInDoubt) {
    enqueue(site, editsOfLogin(site, edits, reading.login), reading, base, now);
  } else if (!site.around.readOnly && !edits.some(isLocal)) {
    enqueue(site, edits, reading, base, now);
  } else if (!site.around.readOnly && loggedOut.length > 0) {
    const edits = loggedOut.map((edit) => ({ ...edit, item: null }));
    enqueue(site, edits, { ending: { kind: 'sign-out', edits, isLogout: true }, undone: [] }, base, now);
  } else {
    // The profile's token is used up, so its successor goes back even from an orb that keeps the rest to itself.
    const handsBack = !!reading.renewal && (!site.around.readOnly || site.around.renew);
    const isSent = (edit: Edit) => !isLocal(edit) || (handsBack && !!reading.renewal?.gave(edit, cause));
    enqueue(site, edits.filter(isSent), handsBack ? reading : { undone: [] }, base, now);
  }
}

/**
 * What a page shows of the requests that led to it (M14): that they only fetched a login `form`, or that they were a
 * `login`. With no secret typed they are a `likely-login`, which counts only if it set a credential.
 */
export type PageEvidence = 'form' | 'login' | 'likely-login';

export function observePage(site: SiteReplica, shows: PageEvidence, hosts: string[], since: number): void {
  if (site.around.readOnly) return;
  const now = site.around.now();
  if (shows === 'form') {
    const edits = visitorsCookies(site, hosts, since);
    enqueue(site, edits, { undone: [], visitors: edits }, baseNow(site), now);
    return;
  }
  const written = [...site.slots.credentials].filter(
    (key) => isInScope(hosts, key) && site.past.wasWrittenSince(key, since),
  );
  if (shows === 'likely-login' && written.length === 0) return;
  const isInChrome = (key: string) => isInScope(hosts, key) && isCredential(site.slots.get(key).chrome);
  if (site.isCleared && ![...site.slots.credentials].some(isInChrome)) return;
  const isUnmarked = (key: string) => !site.slots.get(key).provenance?.login;
  if (site.past.hasLoginSince('elsewhere', hosts, since)) {
    if (shows === 'login' && !site.past.hasLoginSince('here', hosts, since)) site.notify('lost-login');
    return;
  }
  if (site.past.hasLoginSince('here', hosts, since) && !written.some(isUnmarked)) return;
  const edits = written.flatMap((key): Edit[] => {
    const slot = site.slots.get(key);
    return isCredential(slot.chrome) && !site.past.wasUndone(key)
      ? [{ key, old: baseOf(slot), item: slot.chrome }]
      : [];
  });
  const login = [...new Set([...hosts, ...scopeOf(edits)])];
  const base = baseNow(site);
  if (base.held.size > 0 || edits.length > 0)
    enqueue(site, editsOfLogin(site, edits, login), { undone: [], login }, base, now);
}

/** Sends a token that its page has not stored. Chrome gets it back from the server like any other. */
export function storeRenewal(site: SiteReplica, renewal: SentRenewal, key: string, item: Item): void {
  const edits = [{ key, old: baseOf(site.slots.get(key)), item }];
  for (const draft of draftChanges(edits, { undone: [], renewal }, baseNow(site), () => false))
    site.queue.add(site.identify({ ...draft, epoch: site.chromeEpoch }));
}

/** Takes the writes into the record of Chrome. Returns the net edits that the site made, and what they began from. */
function record(site: SiteReplica, { writes, cause }: Burst): { edits: Edit[]; base: Base } {
  const edits = new Map<string, Edit>();
  let base: Base | undefined;
  for (const write of writes) {
    if (!isSitesOwn(site, write)) continue;
    const { key, item } = write;
    base ??= baseNow(site);
    const slot = site.slots.get(key);
    if (cause.by === 'clear' && isCredential(slot.chrome) && !slot.provenance?.visitor) site.isCleared = true;
    const isTooLarge = sizeOf(item) > MAX_ITEM_SIZE;
    if (!isTooLarge) edits.set(key, { key, old: edits.has(key) ? (edits.get(key)?.old ?? null) : baseOf(slot), item });
    site.slots.update(key, {
      chrome: item,
      provenance: item ? slot.provenance : undefined,
      missing: undefined,
      kept: cause.by === 'clear' ? 'cleared' : isTooLarge || site.keepsToItself(key, item ?? slot.chrome) || undefined,
      intent: slot.intent && { ...slot.intent, overtaken: true },
    });
  }
  if (cause.by === 'clear') site.keepSignedOut();
  return { edits: [...edits.values()].filter(({ old, item }) => !isIdentical(old, item)), base: base ?? baseNow(site) };
}

/** Takes care of echoes, lapses and repeats, and says whether the write is none of these. */
function isSitesOwn(site: SiteReplica, write: Write): boolean {
  const { key, item, lapsed, hidden } = write;
  const { chrome, intent, missing } = site.slots.get(key);
  if (hidden) {
    if (chrome) site.slots.update(key, { missing: true });
  } else if (lapsed) {
    if (chrome) site.slots.update(key, { missing: true });
    const wasEvicted = !!chrome && !isExpired(expiryOf(chrome), site.around.now());
    if (
      wasEvicted &&
      !intent &&
      !site.around.neverSync.excludes(chrome) &&
      site.evictions.deservesPuttingBack(site, key)
    )
      putBack(site, key, chrome);
  } else if (intent && site.slots.isEcho(write)) {
    takeEcho(site, key, intent);
    site.echoedAt = site.around.now();
  } else if (!isIdentical(chrome, item)) {
    const subject = item ?? chrome;
    return !!subject && !site.around.neverSync.excludes(subject);
  } else if (missing) {
    site.slots.update(key, { missing: undefined });
  }
  return false;
}

function enqueue(site: SiteReplica, edits: Edit[], reading: Reading, base: Base, now: number): void {
  const isLogout = !!reading.ending?.isLogout;
  if (!site.logout || now - site.logout.at > LOGOUT_MS)
    site.logout = isLogout ? { at: now, received: new Set() } : undefined;
  // A logout also ends what Chrome had dropped unnoticed, and what its last credentials earned in another orb.
  const disowns = (key: string) =>
    // The site's removal passes for an echo when the agent was about to remove the same.
    !baseOf(site.slots.get(key)) || (isLogout && (!!site.slots.get(key).missing || !!site.logout?.received.has(key)));

  const sent = edits.filter((edit) => !reading.undone.includes(edit));
  for (const edit of sent) {
    const { key, old, item } = edit;
    site.release(key);
    if (old && isCredential(old)) {
      const why = reading.ending?.edits.includes(edit) ? 'signed-out-here' : 'rotated';
      const wasRefused = (why === 'signed-out-here' && reading.ending?.kind === 'refusal') || undefined;
      site.past.retire({ item: old, why, at: now, wasRefused });
      site.tokenHistory.record(key, old, item, !!(reading.renewal ?? reading.isLearnedRenewal));
    }
    if (item && isCredential(item)) site.past.reinstate(item);
  }
  // Until Chrome has been put right, its requests carry these values, and what they bring back is as late.
  for (const { key, item } of reading.isOutrun ? [] : reading.undone) {
    if (item?.kind === 'cookie') site.past.retire({ item, why: 'replaced', at: now });
    site.past.noteUndone(key);
  }
  if (reading.isLoginLost) site.notify('lost-login');

  const routes = withRoutes(site.routes, [...(reading.renewal?.markStored(sent) ?? []), ...(reading.learned ?? [])]);
  const learned = routes.filter((route) => !site.routes.includes(route));
  site.routes = routes;

  let { epoch } = base;
  for (const draft of draftChanges(edits, { ...reading, learned }, base, disowns)) {
    const change = site.identify({
      ...draft,
      epoch,
      loginId: draft.action === 'login' ? site.around.newId() : undefined,
    });
    markProvenance(site, change, base, now);
    if (site.queue.add(change) && draft.kind !== 'write') epoch += 1;
  }
  site.queue.lose(reading.undone);
  site.chromeEpoch = Math.max(site.chromeEpoch, epoch);
}

/** Gives Chrome's values the marks that the server will give them, since the next change may be made before it answers. */
function markProvenance(site: SiteReplica, change: Draft, base: Base, now: number): void {
  const { operations, loginId, scope = [] } = change;
  for (const operation of operations) {
    const { key, old, item } = operation;
    if (isCredential(item) || site.slots.get(key).provenance)
      site.slots.update(key, { provenance: provenanceAfter(change, operation, old ? base.provenance.get(key) : {}) });
  }
  if (!loginId) return;
  site.past.noteLogin('here', scope, now);
  const credentials = [...site.slots.heldCredentials().keys()].filter((key) => isInScope(scope, key));
  const current = (key: string) => site.slots.get(key).provenance ?? {};
  for (const [key, provenance] of provenanceAfterLogin(loginId, operations, credentials, current))
    site.slots.update(key, { provenance });
}
