import type { Receipt } from '../../shared/merge/change.ts';
import type { Held } from '../../shared/merge/site-state.ts';
import { isCredential } from '../../shared/model/credential.ts';
import { expiryOf, type Item, isExpired, isIdentical, keyOf, sizeOf } from '../../shared/model/item.ts';
import { MAX_ITEM_SIZE } from '../../shared/model/limits.ts';
import type { NeverSync } from '../../shared/model/never-sync.ts';
import type { Snapshot, Update } from '../../shared/protocol/sync.ts';
import type { Burst, Write } from './burst.ts';
import { draftChanges, draftReplay } from './changes.ts';
import { type Edit, interpret, type Reading } from './interpret.ts';
import { Pacer } from './pacer.ts';
import { Queue, type Queued } from './queue.ts';
import { LOGOUT_MS, Recollection, type Retired } from './recollection.ts';
import { baseOf, holdsCredential, Slots } from './slots.ts';

export interface Surroundings {
  readOnly: boolean;
  neverSync: NeverSync;
  now(): number;
  newId(): string;
}

/** What is stored of a site beside its slots. */
export interface SiteHeader {
  version: string;
  serverEpoch: number;
  chromeEpoch: number;
  queue: Queued[];
  lost: Queue['lost'];
  retired: Retired[];
}

/** Something for the agent to write into Chrome. With `remove`, `item` only says where. */
export interface Order {
  key: string;
  item: Item;
  remove: boolean;
}

/** A write this soon after one that the agent made is taken for an answer to it. */
const ANSWER_MS = 25;
/** A cookie this close to its end could expire on the way, and its event would look like the site's removal. */
const EXPIRY_MARGIN_MS = 1000;

/** One site in one orb: what the server holds, what Chrome holds, and the changes between them. No I/O. */
export class SiteReplica {
  version: string;
  readonly slots = new Slots();
  readonly queue: Queue;
  readonly past: Recollection;
  readonly pacer = new Pacer();
  private serverEpoch: number;
  /** How many sign-outs have reached Chrome. */
  private chromeEpoch: number;
  private echoedAt = Number.NEGATIVE_INFINITY;
  /** The last logout here, and the credentials that have come from other orbs since. */
  private logout?: { at: number; received: Set<string> };

  constructor(
    readonly site: string,
    private readonly around: Surroundings,
    header?: SiteHeader,
  ) {
    this.version = header?.version ?? '';
    this.serverEpoch = header?.serverEpoch ?? 0;
    this.chromeEpoch = header?.chromeEpoch ?? 0;
    this.queue = new Queue(header?.queue, header?.lost);
    this.past = new Recollection(header?.retired);
  }

  get header(): SiteHeader {
    const { version, serverEpoch, chromeEpoch, queue, past } = this;
    return { version, serverEpoch, chromeEpoch, queue: queue.entries, lost: queue.lost, retired: past.signedOut };
  }

  receive({ version, epoch, put, remove }: Omit<Update, 'site'>): void {
    const incoming = new Map<string, Held | null>(remove.map((key) => [key, null]));
    for (const held of put) incoming.set(keyOf(held.item), held);
    let signInMoved = epoch !== this.serverEpoch;
    for (const [key, server] of incoming) {
      const old = this.slots.get(key).server?.item;
      const moved = old?.value !== server?.item.value;
      signInMoved ||= moved && (isCredential(old) || isCredential(server?.item));
      this.slots.update(key, moved ? { server, kept: undefined } : { server });
    }
    // A sign-in that this orb kept to itself gives way whole, so that it never mixes with the profile's.
    if (signInMoved) for (const key of [...this.slots.credentials]) this.release(key);
    this.version = version;
    this.serverEpoch = epoch;
  }

  replace({ version, epoch, items }: Snapshot): void {
    const mirror = [...this.slots.all.values()].flatMap(({ server }) => server ?? []);
    if (epoch < this.serverEpoch && !this.around.readOnly) {
      const replay = draftReplay({ epoch: this.serverEpoch, items: mirror }, { epoch, items });
      this.queue.entries.unshift(...replay.map((draft) => ({ change: this.identify(draft) })));
    }
    this.receive({ version, epoch, put: items, remove: mirror.map(({ item }) => keyOf(item)) });
  }

  acknowledge(id: string, receipt: Receipt): void {
    const change = this.queue.entries[0]?.change;
    if (change?.id !== id) return;
    this.chromeEpoch = Math.max(0, this.chromeEpoch + this.queue.acknowledge(change, receipt));
    for (const key of receipt.tooLarge) this.slots.update(key, { kept: true });
    if (change.action === 'login' && receipt.refused.length > 0) this.past.lostAt = this.around.now();
  }

  /** Records what Chrome did, and queues the part of it that was not the agent's own doing. `interrupted` are
   * credentials that an earlier agent was writing when it died. */
  observe({ writes, cause }: Burst, interrupted: readonly string[] = []): void {
    const edits = new Map<string, Edit>();
    let start: { held: Map<string, Item>; epoch: number } | undefined;
    const begin = () => ({ held: this.slots.heldCredentials(), epoch: this.chromeEpoch });
    for (const write of writes) {
      if (!this.isSitesOwn(write)) continue;
      const { key, item } = write;
      start ??= begin();
      const staysHere = this.around.readOnly || sizeOf(item) > MAX_ITEM_SIZE;
      const old = edits.has(key) ? (edits.get(key)?.old ?? null) : baseOf(this.slots.get(key));
      if (!staysHere) edits.set(key, { key, old, item });
      const { intent } = this.slots.get(key);
      this.slots.update(key, {
        chrome: item,
        missing: undefined,
        kept: staysHere || undefined,
        intent: intent && { ...intent, overtaken: true },
      });
    }
    if (this.around.readOnly) return;

    const now = this.around.now();
    const { held, epoch } = start ?? begin();
    const net = [...edits.values()].filter(({ old, item }) => !isIdentical(old, item));
    const reading = interpret(net, { cause, held, past: this.past, now });
    // Half of the agent's sign-in and half of the site's cannot be told apart, so only a sign-out is sent.
    if (interrupted.length > 0)
      reading.undone = net.filter(({ old, item }) => isCredential(item) || (isCredential(old) && !reading.ending));
    if (net.length > 0 && (this.queue.entries.length > 0 || now - this.echoedAt < ANSWER_MS)) this.pacer.markRestless();
    for (const key of interrupted) if (!edits.has(key)) held.delete(key);
    this.enqueue(net, reading, held, epoch);
  }

  /** What to write so that Chrome equals the server, apart from what still waits for the server's answer. */
  takeOrders(): Order[] {
    const orders: Order[] = [];
    for (const key of this.due()) {
      const { server, chrome, missing } = this.slots.get(key);
      const wanted = server && !this.hasLapsed(server.item) ? server.item : null;
      const present = chrome && !missing && !isExpired(expiryOf(chrome), this.around.now()) ? chrome : null;
      const item = wanted ?? present;
      if (item) {
        this.slots.update(key, { intent: { item: wanted, epoch: this.serverEpoch } });
        orders.push({ key, item, remove: !wanted });
      } else {
        this.absorb(key, server?.item ?? null, this.serverEpoch, true);
      }
    }
    this.catchUp();
    return orders;
  }

  /** Ends the writes that Chrome answered without an event: it refused them, held them already, or they failed. */
  settle(orders: readonly Order[], outcome: 'held' | 'refused' | 'failed'): void {
    for (const order of orders) {
      const { intent } = this.slots.get(order.key);
      if (!intent || !this.awaits(order)) continue;
      if (outcome === 'failed' || intent.overtaken) this.slots.update(order.key, { intent: undefined });
      else this.absorb(order.key, intent.item, intent.epoch, outcome === 'refused');
    }
  }

  awaits({ key, item, remove }: Order): boolean {
    return this.slots.get(key).intent?.item === (remove ? null : item);
  }

  /** For a new Chrome process: takes it as written, and returns everything that it must be given. */
  restart(): Item[] {
    for (const [key, { intent, missing }] of [...this.slots.all]) {
      if (intent || missing) this.slots.update(key, { intent: undefined, missing: undefined });
    }
    for (const key of this.due()) this.absorb(key, this.slots.get(key).server?.item ?? null, this.serverEpoch);
    this.catchUp();
    const items = [...this.slots.all.values()].flatMap(({ chrome }) => chrome ?? []);
    return items.filter((item) => !this.hasLapsed(item) && !this.around.neverSync.excludes(item));
  }

  release(key: string): void {
    if (this.slots.get(key).kept) this.slots.update(key, { kept: undefined });
  }

  private due(): string[] {
    if (this.slots.differing.size === 0) return [];
    const isAwaited = this.queue.awaited();
    return [...this.slots.differing].filter((key) => {
      const slot = this.slots.get(key);
      const item = slot.server?.item ?? slot.chrome;
      if (!item || !this.around.neverSync.excludes(item)) return !isAwaited(key, holdsCredential(slot));
      // Chrome keeps whatever it has of an excluded host.
      this.slots.update(key, { chrome: slot.server?.item ?? null, missing: true });
      return false;
    });
  }

  private hasLapsed(item: Item): boolean {
    return isExpired(expiryOf(item), this.around.now() + EXPIRY_MARGIN_MS);
  }

  /** Takes care of echoes, lapses and repeats, and says whether the write is none of these. */
  private isSitesOwn(write: Write): boolean {
    const { key, item, lapsed } = write;
    const { chrome, intent, missing } = this.slots.get(key);
    if (lapsed) {
      if (chrome) this.slots.update(key, { missing: true });
    } else if (intent && this.slots.isEcho(write)) {
      this.absorb(key, intent.item, intent.epoch);
      this.echoedAt = this.around.now();
    } else if (!isIdentical(chrome, item)) {
      const subject = item ?? chrome;
      return !!subject && !this.around.neverSync.excludes(subject);
    } else if (missing) {
      this.slots.update(key, { missing: undefined });
    }
    return false;
  }

  /** Chrome has taken a value from the server. */
  private absorb(key: string, item: Item | null, epoch: number, missing = false): void {
    const { chrome, server } = this.slots.get(key);
    if (chrome && isCredential(chrome) && chrome.value !== item?.value) {
      const continues = isCredential(item) && (server?.born ?? 0) <= this.chromeEpoch;
      this.past.retire(chrome, continues ? 'replaced' : 'signed-out-elsewhere', this.around.now());
    }
    if (item && isCredential(item) && chrome?.value !== item.value) {
      this.past.reinstate(item);
      if (this.queue.logsInWith(key)) this.past.lostAt = this.around.now();
      if (!isCredential(chrome)) this.logout?.received.add(key);
      this.chromeEpoch = Math.max(this.chromeEpoch, epoch);
    }
    this.slots.update(key, { chrome: item, intent: undefined, missing: (missing && !!item) || undefined });
  }

  /** Once Chrome has the profile's credentials, every sign-out has reached it. */
  private catchUp(): void {
    if (this.chromeEpoch === this.serverEpoch && this.queue.lost.length === 0) return;
    const differs = [...this.slots.differing, ...this.slots.writing].some((key) =>
      holdsCredential(this.slots.get(key)),
    );
    if (differs || this.queue.touchesCredentials) return;
    this.chromeEpoch = this.serverEpoch;
    this.queue.lost = [];
  }

  private enqueue(edits: Edit[], reading: Reading, held: Map<string, Item>, startEpoch: number): void {
    const now = this.around.now();
    const isLogout = reading.action === 'logout';
    if (!this.logout || now - this.logout.at > LOGOUT_MS)
      this.logout = isLogout ? { at: now, received: new Set() } : undefined;
    // A logout also ends what Chrome had dropped unnoticed, and what its last credentials earned in another orb.
    const disowns = (key: string) =>
      // The site's removal passes for an echo when the agent was about to remove the same.
      !baseOf(this.slots.get(key)) || (isLogout && (!!this.slots.get(key).missing || !!this.logout?.received.has(key)));

    for (const edit of edits.filter((edit) => !reading.undone.includes(edit))) {
      const { old, item } = edit;
      if (old && isCredential(old))
        this.past.retire(old, reading.ending?.edits.includes(edit) ? 'signed-out-here' : 'rotated', now);
      if (item && isCredential(item)) this.past.reinstate(item);
    }

    let epoch = startEpoch;
    for (const draft of draftChanges(edits, reading, held, disowns)) {
      const counts = this.queue.add(this.identify({ ...draft, epoch }));
      if (counts && draft.kind !== 'write') epoch += 1;
    }
    this.queue.lose(reading.undone);
    this.chromeEpoch = Math.max(this.chromeEpoch, epoch);
  }

  private identify<T>(draft: T): T & { id: string; site: string } {
    return { ...draft, id: this.around.newId(), site: this.site };
  }
}
