import { isCredential } from '../../shared/model/credential.ts';
import { expiryOf, type Item, isExpired } from '../../shared/model/item.ts';
import type { SiteReplica } from './site-replica.ts';
import { holdsCredential } from './slots.ts';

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
  const orders: Order[] = [];
  for (const key of due(site)) {
    const { server, chrome } = site.slots.get(key);
    const wanted = server && !hasLapsed(site, server.item) ? server.item : null;
    // Even one that is thought missing is removed: Chrome may have kept an earlier value when it refused it.
    const present = chrome && !isExpired(expiryOf(chrome), site.around.now()) ? chrome : null;
    const item = wanted ?? present;
    if (item) {
      site.slots.update(key, { intent: { item: wanted, epoch: site.serverEpoch } });
      orders.push({ key, item, remove: !wanted });
    } else {
      absorb(site, key, server?.item ?? null, site.serverEpoch, true);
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
    else absorb(site, order.key, intent.item, intent.epoch, outcome === 'refused');
  }
}

export function awaits(site: SiteReplica, { key, item, remove }: Order): boolean {
  return site.slots.get(key).intent?.item === (remove ? null : item);
}

/** For a new Chrome process: takes it as written, and returns everything that it must be given. */
export function restart(site: SiteReplica): Item[] {
  for (const [key, { intent, missing }] of [...site.slots.all]) {
    if (intent || missing) site.slots.update(key, { intent: undefined, missing: undefined });
  }
  for (const key of due(site)) absorb(site, key, site.slots.get(key).server?.item ?? null, site.serverEpoch);
  catchUp(site);
  const items = [...site.slots.all.values()].flatMap(({ chrome }) => chrome ?? []);
  return items.filter((item) => !hasLapsed(site, item) && !site.around.neverSync.excludes(item));
}

/** Chrome has taken a value from the server. */
export function absorb(site: SiteReplica, key: string, item: Item | null, epoch: number, missing = false): void {
  const { chrome, server } = site.slots.get(key);
  if (chrome && isCredential(chrome) && chrome.value !== item?.value) {
    const continues = isCredential(item) && (server?.born ?? 0) <= site.chromeEpoch;
    site.past.retire(chrome, continues ? 'replaced' : 'signed-out-elsewhere', site.around.now());
  }
  if (item && isCredential(item) && chrome?.value !== item.value) {
    site.past.reinstate(item);
    if (site.queue.logsInWith(key)) site.past.lostAt = site.around.now();
    if (!isCredential(chrome)) site.logout?.received.add(key);
    site.chromeEpoch = Math.max(site.chromeEpoch, epoch);
  }
  site.slots.update(key, { chrome: item, intent: undefined, missing: (missing && !!item) || undefined });
}

function due(site: SiteReplica): string[] {
  if (site.slots.differing.size === 0) return [];
  const isAwaited = site.queue.awaited();
  return [...site.slots.differing].filter((key) => {
    const slot = site.slots.get(key);
    const item = slot.server?.item ?? slot.chrome;
    if (!item || !site.around.neverSync.excludes(item)) return !isAwaited(key, holdsCredential(slot));
    // Chrome keeps whatever it has of an excluded host.
    site.slots.update(key, { chrome: slot.server?.item ?? null, missing: true });
    return false;
  });
}

function hasLapsed(site: SiteReplica, item: Item): boolean {
  return isExpired(expiryOf(item), site.around.now() + EXPIRY_MARGIN_MS);
}

/** Once Chrome has the profile's credentials, every sign-out has reached it. */
function catchUp(site: SiteReplica): void {
  if (site.chromeEpoch === site.serverEpoch && site.queue.lost.length === 0) return;
  const differs = [...site.slots.differing, ...site.slots.writing].some((key) => holdsCredential(site.slots.get(key)));
  if (differs || site.queue.touchesCredentials) return;
  site.chromeEpoch = site.serverEpoch;
  site.queue.lost = [];
}
