import { isCredential } from '../../shared/model/credential.ts';
import { type Item, isIdentical, sizeOf } from '../../shared/model/item.ts';
import { MAX_ITEM_SIZE } from '../../shared/model/limits.ts';
import type { Burst, Write } from './burst.ts';
import { draftChanges } from './changes.ts';
import { type Edit, interpret, type Reading } from './interpret.ts';
import { absorb } from './orders.ts';
import { LOGOUT_MS } from './recollection.ts';
import type { SiteReplica } from './site-replica.ts';
import { baseOf } from './slots.ts';

/** A write this soon after one that the agent made is taken for an answer to it. */
const ANSWER_MS = 25;

/**
 * Records what Chrome did, and queues the part of it that was not the agent's own doing. `interrupted` are
 * credentials that an earlier agent was writing when it died.
 */
export function observe(site: SiteReplica, { writes, cause }: Burst, interrupted: readonly string[] = []): void {
  const edits = new Map<string, Edit>();
  let start: { held: Map<string, Item>; epoch: number } | undefined;
  const begin = () => ({ held: site.slots.heldCredentials(), epoch: site.chromeEpoch });
  for (const write of writes) {
    if (!isSitesOwn(site, write)) continue;
    const { key, item } = write;
    start ??= begin();
    const staysHere = site.around.readOnly || sizeOf(item) > MAX_ITEM_SIZE;
    const old = edits.has(key) ? (edits.get(key)?.old ?? null) : baseOf(site.slots.get(key));
    if (!staysHere) edits.set(key, { key, old, item });
    const { intent } = site.slots.get(key);
    site.slots.update(key, {
      chrome: item,
      missing: undefined,
      kept: staysHere || undefined,
      intent: intent && { ...intent, overtaken: true },
    });
  }
  if (site.around.readOnly) return;

  const now = site.around.now();
  const { held, epoch } = start ?? begin();
  const net = [...edits.values()].filter(({ old, item }) => !isIdentical(old, item));
  const reading = interpret(net, { cause, held, past: site.past, now });
  // Half of the agent's sign-in and half of the site's cannot be told apart, so only a sign-out is sent.
  if (interrupted.length > 0)
    reading.undone = net.filter(({ old, item }) => isCredential(item) || (isCredential(old) && !reading.ending));
  if (net.length > 0 && (site.queue.entries.length > 0 || now - site.echoedAt < ANSWER_MS)) site.pacer.markRestless();
  for (const key of interrupted) if (!edits.has(key)) held.delete(key);
  enqueue(site, net, reading, held, epoch);
}

/** Takes care of echoes, lapses and repeats, and says whether the write is none of these. */
function isSitesOwn(site: SiteReplica, write: Write): boolean {
  const { key, item, lapsed } = write;
  const { chrome, intent, missing } = site.slots.get(key);
  if (lapsed) {
    if (chrome) site.slots.update(key, { missing: true });
  } else if (intent && site.slots.isEcho(write)) {
    absorb(site, key, intent.item, intent.epoch);
    site.echoedAt = site.around.now();
  } else if (!isIdentical(chrome, item)) {
    const subject = item ?? chrome;
    return !!subject && !site.around.neverSync.excludes(subject);
  } else if (missing) {
    site.slots.update(key, { missing: undefined });
  }
  return false;
}

function enqueue(
  site: SiteReplica,
  edits: Edit[],
  reading: Reading,
  held: Map<string, Item>,
  startEpoch: number,
): void {
  const now = site.around.now();
  const isLogout = reading.action === 'logout';
  if (!site.logout || now - site.logout.at > LOGOUT_MS)
    site.logout = isLogout ? { at: now, received: new Set() } : undefined;
  // A logout also ends what Chrome had dropped unnoticed, and what its last credentials earned in another orb.
  const disowns = (key: string) =>
    // The site's removal passes for an echo when the agent was about to remove the same.
    !baseOf(site.slots.get(key)) || (isLogout && (!!site.slots.get(key).missing || !!site.logout?.received.has(key)));

  for (const edit of edits.filter((edit) => !reading.undone.includes(edit))) {
    const { old, item } = edit;
    if (old && isCredential(old))
      site.past.retire(old, reading.ending?.edits.includes(edit) ? 'signed-out-here' : 'rotated', now);
    if (item && isCredential(item)) site.past.reinstate(item);
  }

  let epoch = startEpoch;
  for (const draft of draftChanges(edits, reading, held, disowns)) {
    const counts = site.queue.add(site.identify({ ...draft, epoch }));
    if (counts && draft.kind !== 'write') epoch += 1;
  }
  site.queue.lose(reading.undone);
  site.chromeEpoch = Math.max(site.chromeEpoch, epoch);
}
