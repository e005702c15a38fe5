import { provenanceAfter, provenanceAfterLogin } from '../../../../shared/merge/provenance.ts';
import { isCredential, provesLogin } from '../../../../shared/model/credential.ts';
import { expiryOf, type Item, isExpired, isIdentical, sizeOf } from '../../../../shared/model/item.ts';
import { MAX_ITEM_SIZE } from '../../../../shared/model/limits.ts';
import { withRoutes } from '../../../../shared/model/renewal-routes.ts';
import { isInScope, scopeOf } from '../../../../shared/model/scope.ts';
import { bareHost } from '../../../../shared/model/sign-in-state.ts';
import { siteOfHost } from '../../../../shared/model/site.ts';
import type { Burst, Cause, Edit, RecentRenewal, Write } from '../evidence/burst.ts';
import { LOGOUT_MS } from '../evidence/credential-history.ts';
import { buildChanges, type NewChange } from './changes.ts';
import { confirmWrite, putBack } from './chrome-writes.ts';
import { type Interpretation, interpret } from './interpret.ts';
import type { BaseState } from './key-states.ts';
import { baseOf, baseProvenanceOf } from './key-states.ts';
import { editsOfLogin, visitorsCookies } from './logins.ts';
import { addEvidence } from './sign-in-evidence.ts';
import type { SiteReplica } from './site-replica.ts';

/** A write this soon after one by the agent counts as the page's reaction to it. */
const ANSWER_MS = 25;

export function baseNow(site: SiteReplica): BaseState {
  const held = site.keyStates.heldCredentials();
  const provenance = new Map([...held.keys()].map((key) => [key, baseProvenanceOf(site.keyStates.get(key))]));
  const missing = new Set([...held.keys()].filter((key) => site.keyStates.get(key).missing));
  return { held, provenance, missing, epoch: site.chromeEpoch };
}

/**
 * Records what Chrome did, and queues what the agent did not write itself. `interrupted` are the credentials that an
 * earlier agent was writing when it died.
 */
export function observe(site: SiteReplica, burst: Burst, interrupted: readonly string[] = []): void {
  const { cause, at: now = site.deps.now() } = burst;
  const shared = burst.writes.flatMap(({ key }) => (site.keyStates.get(key).localOnly ? [] : key));
  const { edits, base } = record(site, burst);
  if (cause.by === 'clear') return;
  const isLocal = ({ key, old, item }: Edit) => site.isLocalOnly(key, item ?? old);

  const meaning = interpret(edits, {
    ...base,
    cause,
    now,
    history: site.history,
    routes: site.routes,
    tokenHistory: site.tokenHistory,
    renewal: [...site.renewals].findLast((renewal) => renewal.explains(edits, cause, now)),
  });
  for (const { key, item } of edits)
    if (isCredential(item) || cause.by === 'response') site.history.noteWritten(key, now);
  // After an interrupted write, Chrome may hold parts of two sign-ins. Only a sign-out is safe to send.
  if (interrupted.length > 0)
    meaning.undone = edits.filter(({ old, item }) => isCredential(item) || (isCredential(old) && !meaning.ending));
  if (edits.length > 0 && (site.queue.entries.length > 0 || now - site.echoedAt < ANSWER_MS))
    site.rateLimiter.markBusy();
  for (const key of interrupted) if (!edits.some((edit) => edit.key === key)) base.held.delete(key);

  // A false login in a cleared orb would cost every orb the real one, so a page must confirm that of a navigation.
  const isInDoubt =
    site.isCleared &&
    (!edits.some(({ item }) => isCredential(item)) || (cause.by === 'response' && cause.exchange.isNavigation));
  // In a cleared orb, a logout still ends the credentials that were not cleared.
  const loggedOut = meaning.ending?.isLogout ? meaning.ending.edits.filter(({ key }) => shared.includes(key)) : [];

  if (meaning.login && !site.deps.readOnly && !isInDoubt) {
    enqueue(site, editsOfLogin(site, edits, meaning.login), meaning, base, now);
  } else if (!site.deps.readOnly && !edits.some(isLocal)) {
    enqueue(site, edits, meaning, base, now);
  } else if (!site.deps.readOnly && loggedOut.length > 0) {
    const edits = loggedOut.map((edit) => ({ ...edit, item: null }));
    enqueue(site, edits, { ending: { kind: 'sign-out', edits, isLogout: true }, undone: [] }, base, now);
  } else {
    // The renewal has used up the profile's token, so the new one is sent even if the other edits are local-only.
    const handsBack = !!meaning.renewal && (!site.deps.readOnly || site.deps.renew);
    const isSent = (edit: Edit) => !isLocal(edit) || (handsBack && !!meaning.renewal?.gave(edit, cause));
    enqueue(site, edits.filter(isSent), handsBack ? meaning : { undone: [] }, base, now);
  }
  reportLogin(site, edits, meaning, cause, now);
}

/** H6: reports a login that no login form is waiting to confirm, such as one by an API call, a token or a tool. */
function reportLogin(site: SiteReplica, edits: Edit[], meaning: Interpretation, cause: Cause, now: number): void {
  const isFirstToken = ({ old, item }: Edit) => !!item && !isCredential(old) && isCredential(item) && provesLogin(item);
  const tokens = edits.filter((edit) => isFirstToken(edit) && !meaning.undone.includes(edit));
  const hosts = meaning.login ?? scopeOf(tokens);
  const hasForm = site.loginPages.values().some(({ stage }) => stage === 'filling' || stage === 'submitted');
  if (cause.by === 'response' && (cause.exchange.isNavigation || hasForm)) return;
  const saw = cause.by === 'tool' ? 'tool' : 'login';
  for (const host of new Set(hosts.map(bareHost)))
    if (siteOfHost(host) === site.site) addEvidence(site, { host, saw, since: now });
}

/**
 * What a page shows of the requests that led to it (M14): that they only fetched a login `form`, or that they were a
 * `login`. With no secret typed they are a `likely-login`, which counts only if it set a credential.
 */
export type LoginEvidence = 'form' | 'login' | 'likely-login';

export function observePage(site: SiteReplica, shows: LoginEvidence, hosts: string[], since: number): void {
  if (site.deps.readOnly) return;
  const now = site.deps.now();
  if (shows === 'form') {
    const edits = visitorsCookies(site, hosts, since);
    enqueue(site, edits, { undone: [], visitors: edits }, baseNow(site), now);
    return;
  }
  const written = [...site.keyStates.credentials].filter(
    (key) => isInScope(hosts, key) && site.history.wasWrittenSince(key, since),
  );
  if (shows === 'likely-login' && written.length === 0) return;
  const isInChrome = (key: string) => isInScope(hosts, key) && isCredential(site.keyStates.get(key).chrome);
  if (site.isCleared && ![...site.keyStates.credentials].some(isInChrome)) return;
  const isUnmarked = (key: string) => !site.keyStates.get(key).provenance?.login;
  if (site.history.hasLoginSince('elsewhere', hosts, since)) {
    if (shows === 'login' && !site.history.hasLoginSince('here', hosts, since)) site.notify('lost-login');
    return;
  }
  if (site.history.hasLoginSince('here', hosts, since) && !written.some(isUnmarked)) return;
  const edits = written.flatMap((key): Edit[] => {
    const keyState = site.keyStates.get(key);
    return isCredential(keyState.chrome) && !site.history.wasUndone(key)
      ? [{ key, old: baseOf(keyState), item: keyState.chrome }]
      : [];
  });
  const login = [...new Set([...hosts, ...scopeOf(edits)])];
  const base = baseNow(site);
  if (base.held.size > 0 || edits.length > 0)
    enqueue(site, editsOfLogin(site, edits, login), { undone: [], login }, base, now);
}

/** Sends a token that its page has not stored. Chrome gets it back from the server like any other. */
export function storeRenewal(site: SiteReplica, renewal: RecentRenewal, key: string, item: Item): void {
  const edits = [{ key, old: baseOf(site.keyStates.get(key)), item }];
  for (const newChange of buildChanges(edits, { undone: [], renewal }, baseNow(site), () => false))
    site.queue.add(site.identify({ ...newChange, epoch: site.chromeEpoch }));
}

/** Updates Chrome's known values. Returns the net edits that the site made, and the state before them. */
function record(site: SiteReplica, { writes, cause }: Burst): { edits: Edit[]; base: BaseState } {
  const edits = new Map<string, Edit>();
  let base: BaseState | undefined;
  for (const write of writes) {
    if (!isSitesOwn(site, write)) continue;
    const { key, item } = write;
    base ??= baseNow(site);
    const keyState = site.keyStates.get(key);
    if (cause.by === 'clear' && isCredential(keyState.chrome) && !keyState.provenance?.visitor) site.isCleared = true;
    const isTooLarge = sizeOf(item) > MAX_ITEM_SIZE;
    if (!isTooLarge)
      edits.set(key, { key, old: edits.has(key) ? (edits.get(key)?.old ?? null) : baseOf(keyState), item });
    site.keyStates.update(key, {
      chrome: item,
      provenance: item ? keyState.provenance : undefined,
      missing: undefined,
      localOnly:
        cause.by === 'clear' ? 'cleared' : isTooLarge || site.isLocalOnly(key, item ?? keyState.chrome) || undefined,
      intent: keyState.intent && { ...keyState.intent, overtaken: true },
    });
  }
  if (cause.by === 'clear') site.keepSignedOut();
  return { edits: [...edits.values()].filter(({ old, item }) => !isIdentical(old, item)), base: base ?? baseNow(site) };
}

/** Handles echoes of the agent's writes, dropped cookies and repeats. Returns true for any other write. */
function isSitesOwn(site: SiteReplica, write: Write): boolean {
  const { key, item, isDropped, hidden } = write;
  const { chrome, intent, missing } = site.keyStates.get(key);
  if (hidden) {
    if (chrome) site.keyStates.update(key, { missing: true });
  } else if (isDropped) {
    if (chrome) site.keyStates.update(key, { missing: true });
    const wasEvicted = !!chrome && !isExpired(expiryOf(chrome), site.deps.now());
    if (
      wasEvicted &&
      !intent &&
      !site.deps.neverSync.excludes(chrome) &&
      site.evictions.shouldRewrite(site, key, site.deps.now())
    )
      putBack(site, key, chrome);
  } else if (intent && site.keyStates.isEcho(write)) {
    confirmWrite(site, key, intent);
    site.echoedAt = site.deps.now();
  } else if (!isIdentical(chrome, item)) {
    const subject = item ?? chrome;
    return !!subject && !site.deps.neverSync.excludes(subject);
  } else if (missing) {
    site.keyStates.update(key, { missing: undefined });
  }
  return false;
}

function enqueue(site: SiteReplica, edits: Edit[], meaning: Interpretation, base: BaseState, now: number): void {
  const isLogout = !!meaning.ending?.isLogout;
  if (!site.logout || now - site.logout.at > LOGOUT_MS)
    site.logout = isLogout ? { at: now, received: new Set() } : undefined;
  // A logout also ends evicted credentials, and those that have arrived from other orbs since it began.
  const alsoRemoves = (key: string) =>
    // If the agent was removing the same key, the site's removal was taken for its echo.
    !baseOf(site.keyStates.get(key)) ||
    (isLogout && (!!site.keyStates.get(key).missing || !!site.logout?.received.has(key)));

  const sent = edits.filter((edit) => !meaning.undone.includes(edit));
  for (const edit of sent) {
    const { key, old, item } = edit;
    site.release(key);
    if (old && isCredential(old)) {
      const why = meaning.ending?.edits.includes(edit) ? 'signed-out-here' : 'rotated';
      const wasRefused = (why === 'signed-out-here' && meaning.ending?.kind === 'refusal') || undefined;
      site.history.retire({ item: old, why, at: now, wasRefused });
      site.tokenHistory.record(key, old, item, !!(meaning.renewal ?? meaning.isLearnedRenewal));
    }
    if (item && isCredential(item)) site.history.reinstate(item);
  }
  // Until these values are reverted, requests still carry them, so the responses to those are stale too.
  for (const { key, item } of meaning.lostRace ? [] : meaning.undone) {
    if (item?.kind === 'cookie') site.history.retire({ item, why: 'replaced', at: now });
    site.history.noteUndone(key);
  }
  if (meaning.isLoginLost) site.notify('lost-login');

  const routes = withRoutes(site.routes, [...(meaning.renewal?.markStored(sent) ?? []), ...(meaning.learned ?? [])]);
  const learned = routes.filter((route) => !site.routes.includes(route));
  site.routes = routes;

  let { epoch } = base;
  for (const newChange of buildChanges(edits, { ...meaning, learned }, base, alsoRemoves)) {
    const change = site.identify({
      ...newChange,
      epoch,
      loginId: newChange.action === 'login' ? site.deps.newId() : undefined,
    });
    markProvenance(site, change, base, now);
    if (site.queue.add(change) && newChange.kind !== 'write') epoch += 1;
  }
  site.queue.lose(meaning.undone);
  site.chromeEpoch = Math.max(site.chromeEpoch, epoch);
}

/** Sets the provenance that the server will set, since the next change may be made before it answers. */
function markProvenance(site: SiteReplica, change: NewChange, base: BaseState, now: number): void {
  const { operations, loginId, scope = [] } = change;
  for (const operation of operations) {
    const { key, old, item } = operation;
    if (isCredential(item) || site.keyStates.get(key).provenance)
      site.keyStates.update(key, {
        provenance: provenanceAfter(change, operation, old ? base.provenance.get(key) : {}),
      });
  }
  if (!loginId) return;
  site.history.noteLogin('here', scope, now);
  const credentials = [...site.keyStates.heldCredentials().keys()].filter((key) => isInScope(scope, key));
  const setsCredential = operations.some(({ item, role }) => role !== 'carried' && isCredential(item));
  site.promotedKeys = new Set(setsCredential ? [] : credentials);
  const current = (key: string) => site.keyStates.get(key).provenance ?? {};
  for (const [key, provenance] of provenanceAfterLogin(loginId, operations, credentials, current))
    site.keyStates.update(key, { provenance });
}
