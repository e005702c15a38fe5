import { provenanceOf } from '../../../shared/model/change.ts';
import { isCredential, isIncidental } from '../../../shared/model/credential.ts';
import { expiryOf, type Item, isCookieKey, isExpired } from '../../../shared/model/item.ts';
import { hostOfKey, isInScope, toScope } from '../../../shared/model/scope.ts';
import { missedSignOut, signedOutSince } from '../../../shared/model/sign-outs.ts';
import { isKeptForLogin } from './login-pages.ts';
import type { SiteReplica } from './site-replica.ts';
import { holdsCredential, type Intent } from './slots.ts';

/** Something for the agent to write into Chrome. With `remove`, `item` only says where. */
export interface Order {
  key: string;
  item: Item;
  remove: boolean;
}

/** A cookie this close to its end could expire on the way, and its event would look like the site's removal. */
const EXPIRY_MARGIN_MS = 1000;

/** What to write so that Chrome equals the server, apart from what still waits for the server's answer. */
export function takeOrders(site: SiteReplica): Order[] {
  const orders = site.ownOrders.splice(0).filter((order) => awaits(site, order));
  for (const key of due(site)) {
    const { server, chrome } = site.slots.get(key);
    const wanted = server && !hasLapsed(site, server.item) ? server.item : null;
    // Even one that is thought missing is removed: Chrome may have kept an earlier value when it refused it.
    const present = chrome && !isExpired(expiryOf(chrome), site.around.now()) ? chrome : null;
    const item = wanted ?? present;
    if (item) {
      site.slots.update(key, { intent: { ...newsOf(site, key), item: wanted } });
      orders.push({ key, item, remove: !wanted });
    } else {
      absorb(site, key, newsOf(site, key), true);
    }
  }
  catchUp(site);
  return orders;
}

/** Ends the writes that Chrome answered without an event: it refused them, held them already, or they failed. */
export function settle(site: SiteReplica, orders: readonly Order[], outcome: 'held' | 'refused' | 'failed'): void {
  for (const order of orders) {
    const { intent } = site.slots.get(order.key);
    if (!intent || !awaits(site, order)) continue;
    if (outcome === 'failed' || intent.overtaken) site.slots.update(order.key, { intent: undefined });
    else absorb(site, order.key, intent, outcome === 'refused');
  }
}

export function awaits(site: SiteReplica, { key, item, remove }: Order): boolean {
  return site.slots.get(key).intent?.item === (remove ? null : item);
}

/** For a new Chrome process: takes it as written, and returns everything that it must be given. */
export function restart(site: SiteReplica): Item[] {
  site.loginPages.clear();
  site.undecided = [];
  for (const [key, { intent, missing }] of [...site.slots.all]) {
    if (intent || missing) site.slots.update(key, { intent: undefined, missing: undefined });
  }
  for (const key of due(site)) absorb(site, key, newsOf(site, key));
  catchUp(site);
  const items = [...site.slots.all.values()].flatMap(({ chrome }) => chrome ?? []);
  return items.filter((item) => !hasLapsed(site, item) && !site.around.neverSync.excludes(item));
}

function newsOf(site: SiteReplica, key: string): Intent {
  const { server } = site.slots.get(key);
  return { item: server?.item ?? null, provenance: provenanceOf(server ?? {}), epoch: site.serverEpoch };
}

/** Has Chrome given the value again that the record has. */
export function putBack(site: SiteReplica, key: string, item: Item): void {
  const { provenance } = site.slots.get(key);
  site.slots.update(key, { intent: { item, provenance, epoch: site.chromeEpoch, putsBack: true } });
  site.ownOrders.push({ key, item, remove: false });
}

/** Chrome has carried out a write of the agent's. */
export function takeEcho(site: SiteReplica, key: string, intent: Intent): void {
  const { chrome, missing } = site.slots.get(key);
  if (intent.putsBack) {
    if (missing || intent.overtaken) site.past.noteWritten(key, site.around.now(), 'agent');
    site.slots.update(key, {
      chrome: intent.item,
      provenance: intent.provenance,
      intent: undefined,
      missing: undefined,
    });
  } else if (chrome && intent.overtaken && !intent.provenance?.login && isKeptForLogin(site, key)) {
    // M14: a login form's cookie arrived while this write was on its way, and the form needs it back.
    putBack(site, key, chrome);
  } else {
    absorb(site, key, intent);
  }
}

/** Chrome has taken a value from the server. */
function absorb(site: SiteReplica, key: string, { item, provenance = {}, epoch }: Intent, missing = false): void {
  const { chrome, server, provenance: was = {}, missing: wasMissing } = site.slots.get(key);
  const { past } = site;
  const at = site.around.now();
  const scope = [hostOfKey(key)];
  // The server lets go of what has expired, which is no sign-out.
  if (chrome && isCredential(chrome) && chrome.value !== item?.value && !isExpired(expiryOf(chrome), at)) {
    const wasSignedOut = missedSignOut(site.signOuts, site.chromeEpoch, scope);
    const continues = isCredential(item) && (!wasSignedOut || (server?.born ?? 0) <= site.chromeEpoch);
    const isSameLogin = provenance.login === was.login && provenance.loginId === was.loginId;
    const isMinor = isSameLogin && !past.wasUndone(key) && (continues || (!wasSignedOut && isIncidental(key, was)));
    const wasMinor = isMinor ? (isIncidental(key, was) ? 'incidental' : 'rewritten') : undefined;
    const wasHidden = (wasMissing && chrome.kind === 'entry') || undefined;
    past.retire({ item: chrome, why: continues ? 'replaced' : 'signed-out-elsewhere', at, wasMinor, wasHidden });
  }
  if (item && isCredential(item) && chrome?.value !== item.value) {
    past.reinstate(item);
    if (site.queue.logsInWith(key)) past.noteLogin('lost', scope, at);
    if (!isCredential(chrome)) site.logout?.received.add(key);
    // Other hosts' sign-outs may not have reached Chrome yet.
    if (missedSignOut(site.signOuts, site.chromeEpoch, scope)) site.chromeEpoch = Math.max(site.chromeEpoch, epoch);
  }
  if (chrome?.value !== item?.value) past.noteWritten(key, at, 'agent');
  site.slots.update(key, { chrome: item, provenance, intent: undefined, missing: (missing && !!item) || undefined });
}

function due(site: SiteReplica): string[] {
  if (site.slots.differing.size === 0) return [];
  const isAwaited = site.queue.awaited();
  // A session can be several cookies that are valid only together, so none of them runs ahead of the others.
  const isSessionCookie = (key: string) => isCookieKey(key) && holdsCredential(site.slots.get(key));
  const beingWritten = toScope([...site.slots.writing].filter(isSessionCookie).map(hostOfKey));
  return [...site.slots.differing].filter((key) => {
    const slot = site.slots.get(key);
    const item = slot.server?.item ?? slot.chrome;
    if (site.undecided.includes(key) || (isSessionCookie(key) && isInScope(beingWritten, key))) return false;
    if (!item || !site.around.neverSync.excludes(item))
      return !isAwaited(key, holdsCredential(slot)) && !isKeptForLogin(site, key);
    // Chrome keeps whatever it has of an excluded host.
    site.slots.update(key, { chrome: slot.server?.item ?? null, missing: true });
    return false;
  });
}

function hasLapsed(site: SiteReplica, item: Item): boolean {
  return isExpired(expiryOf(item), site.around.now() + EXPIRY_MARGIN_MS);
}

/** Once Chrome has the profile's credentials on the hosts that were signed out, every sign-out has reached it. */
function catchUp(site: SiteReplica): void {
  const { slots, queue } = site;
  if (site.chromeEpoch === site.serverEpoch && queue.lost.length === 0) return;
  const unsettled = [
    ...[...slots.differing, ...slots.writing].filter((key) => holdsCredential(slots.get(key))),
    ...queue.credentialKeys,
  ];
  if (queue.signsOut) return;
  if (unsettled.length === 0) queue.lost = [];
  const signedOut = signedOutSince(site.signOuts, site.chromeEpoch);
  if (!unsettled.some((key) => isInScope(signedOut, key))) site.chromeEpoch = site.serverEpoch;
}
