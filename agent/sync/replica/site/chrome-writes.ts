import { provenanceOf } from '../../../../shared/model/change.ts';
import { isCredential, isIncidental } from '../../../../shared/model/credential.ts';
import { expiryOf, type Item, isCookieKey, isExpired } from '../../../../shared/model/item.ts';
import { hostOfKey, isInScope, toScope } from '../../../../shared/model/scope.ts';
import { missedSignOut, signedOutSince } from '../../../../shared/model/sign-outs.ts';
import type { ChromeWrite } from './key-states.ts';
import { holdsCredential, type PendingWrite } from './key-states.ts';
import { isPinnedByLoginForm } from './login-pages.ts';
import type { SiteReplica } from './site-replica.ts';

/** A cookie this close to its end could expire on the way, and its event would look like the site's removal. */
const EXPIRY_MARGIN_MS = 1000;

/** The writes that make Chrome equal the server, except for keys with a change that is not acknowledged yet. */
export function takeChromeWrites(site: SiteReplica): ChromeWrite[] {
  const chromeWrites = site.localChromeWrites.splice(0).filter((chromeWrite) => awaits(site, chromeWrite));
  for (const key of due(site)) {
    const { server, chrome } = site.keyStates.get(key);
    const wanted = server && !hasLapsed(site, server.item) ? server.item : null;
    // Remove a `missing` item too: when Chrome refused it, it may have kept an earlier value.
    const present = chrome && !isExpired(expiryOf(chrome), site.deps.now()) ? chrome : null;
    const item = wanted ?? present;
    if (item) {
      site.keyStates.update(key, { intent: { ...serverValueOf(site, key), item: wanted } });
      chromeWrites.push({ key, item, remove: !wanted });
    } else {
      acceptServerValue(site, key, serverValueOf(site, key), true);
    }
  }
  catchUp(site);
  return chromeWrites;
}

/** Finishes writes that caused no event: Chrome refused them or had the value already, or they failed. */
export function settle(
  site: SiteReplica,
  chromeWrites: readonly ChromeWrite[],
  outcome: 'held' | 'refused' | 'failed',
): void {
  for (const chromeWrite of chromeWrites) {
    const { intent } = site.keyStates.get(chromeWrite.key);
    if (!intent || !awaits(site, chromeWrite)) continue;
    if (outcome === 'failed' || intent.overtaken) site.keyStates.update(chromeWrite.key, { intent: undefined });
    else acceptServerValue(site, chromeWrite.key, intent, outcome === 'refused');
  }
}

export function awaits(site: SiteReplica, { key, item, remove }: ChromeWrite): boolean {
  return site.keyStates.get(key).intent?.item === (remove ? null : item);
}

/** For a new Chrome process: applies the server's pending values, and returns every item to put into it. */
export function restart(site: SiteReplica): Item[] {
  site.loginPages.clear();
  site.undecided = [];
  for (const [key, { intent, missing }] of [...site.keyStates.all]) {
    if (intent || missing) site.keyStates.update(key, { intent: undefined, missing: undefined });
  }
  for (const key of due(site)) acceptServerValue(site, key, serverValueOf(site, key));
  catchUp(site);
  const items = [...site.keyStates.all.values()].flatMap(({ chrome }) => chrome ?? []);
  return items.filter((item) => !hasLapsed(site, item) && !site.deps.neverSync.excludes(item));
}

function serverValueOf(site: SiteReplica, key: string): PendingWrite {
  const { server } = site.keyStates.get(key);
  return { item: server?.item ?? null, provenance: provenanceOf(server ?? {}), epoch: site.serverEpoch };
}

/** Writes Chrome's last known value back into it. */
export function putBack(site: SiteReplica, key: string, item: Item): void {
  const { provenance } = site.keyStates.get(key);
  site.keyStates.update(key, { intent: { item, provenance, epoch: site.chromeEpoch, putsBack: true } });
  site.localChromeWrites.push({ key, item, remove: false });
}

/** Chrome has carried out a write of the agent's. */
export function confirmWrite(site: SiteReplica, key: string, intent: PendingWrite): void {
  const { chrome, missing } = site.keyStates.get(key);
  if (intent.putsBack) {
    if (missing || intent.overtaken) site.history.noteWritten(key, site.deps.now(), 'agent');
    site.keyStates.update(key, {
      chrome: intent.item,
      provenance: intent.provenance,
      intent: undefined,
      missing: undefined,
    });
  } else if (chrome && intent.overtaken && !intent.provenance?.login && isPinnedByLoginForm(site, key)) {
    // M14: a login form's cookie arrived while this write was on its way, and the form needs it back.
    putBack(site, key, chrome);
  } else {
    acceptServerValue(site, key, intent);
  }
}

/** Chrome has taken a value from the server. */
function acceptServerValue(
  site: SiteReplica,
  key: string,
  { item, provenance = {}, epoch }: PendingWrite,
  missing = false,
): void {
  const { chrome, server, provenance: was = {}, missing: wasMissing } = site.keyStates.get(key);
  const { history } = site;
  const at = site.deps.now();
  const scope = [hostOfKey(key)];
  // The server deletes expired cookies, which is not a sign-out.
  if (chrome && isCredential(chrome) && chrome.value !== item?.value && !isExpired(expiryOf(chrome), at)) {
    const wasSignedOut = missedSignOut(site.signOuts, site.chromeEpoch, scope);
    const continues = isCredential(item) && (!wasSignedOut || (server?.born ?? 0) <= site.chromeEpoch);
    const isSameLogin = provenance.login === was.login && provenance.loginId === was.loginId;
    const isMinor = isSameLogin && !history.wasUndone(key) && (continues || (!wasSignedOut && isIncidental(key, was)));
    const wasMinor = isMinor ? (isIncidental(key, was) ? 'incidental' : 'rewritten') : undefined;
    const wasHidden = (wasMissing && chrome.kind === 'entry') || undefined;
    history.retire({ item: chrome, why: continues ? 'replaced' : 'signed-out-elsewhere', at, wasMinor, wasHidden });
  }
  if (item && isCredential(item) && chrome?.value !== item.value) {
    history.reinstate(item);
    if (site.queue.logsInWith(key)) history.noteLogin('lost', scope, at);
    if (!isCredential(chrome)) site.logout?.received.add(key);
    // Other hosts' sign-outs may not have reached Chrome yet.
    if (missedSignOut(site.signOuts, site.chromeEpoch, scope)) site.chromeEpoch = Math.max(site.chromeEpoch, epoch);
  }
  if (chrome?.value !== item?.value) history.noteWritten(key, at, 'agent');
  // A login is often recognised just after its value, while that is being written.
  const latest = server && server.item.value === item?.value ? provenanceOf(server) : provenance;
  site.keyStates.update(key, {
    chrome: item,
    provenance: latest,
    intent: undefined,
    missing: (missing && !!item) || undefined,
  });
}

function due(site: SiteReplica): string[] {
  if (site.keyStates.differing.size === 0) return [];
  const isAwaited = site.queue.awaited();
  // A session can be several cookies that are valid only together, so none of them runs ahead of the others.
  const isSessionCookie = (key: string) => isCookieKey(key) && holdsCredential(site.keyStates.get(key));
  const beingWritten = toScope([...site.keyStates.writing].filter(isSessionCookie).map(hostOfKey));
  return [...site.keyStates.differing].filter((key) => {
    const keyState = site.keyStates.get(key);
    const item = keyState.server?.item ?? keyState.chrome;
    if (site.undecided.includes(key) || (isSessionCookie(key) && isInScope(beingWritten, key))) return false;
    if (!item || !site.deps.neverSync.excludes(item))
      return !isAwaited(key, holdsCredential(keyState)) && !isPinnedByLoginForm(site, key);
    // Chrome keeps whatever it has of an excluded host.
    site.keyStates.update(key, { chrome: keyState.server?.item ?? null, missing: true });
    return false;
  });
}

function hasLapsed(site: SiteReplica, item: Item): boolean {
  return isExpired(expiryOf(item), site.deps.now() + EXPIRY_MARGIN_MS);
}

/** Once Chrome has the profile's credentials on the hosts that were signed out, every sign-out has reached it. */
function catchUp(site: SiteReplica): void {
  const { keyStates, queue } = site;
  if (site.chromeEpoch === site.serverEpoch && queue.lost.length === 0) return;
  const unsettled = [
    ...[...keyStates.differing, ...keyStates.writing].filter((key) => holdsCredential(keyStates.get(key))),
    ...queue.credentialKeys,
  ];
  if (queue.signsOut) return;
  if (unsettled.length === 0) queue.lost = [];
  const signedOut = signedOutSince(site.signOuts, site.chromeEpoch);
  if (!unsettled.some((key) => isInScope(signedOut, key))) site.chromeEpoch = site.serverEpoch;
}
