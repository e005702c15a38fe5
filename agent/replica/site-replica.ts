import type { Receipt } from '../../shared/merge/change.ts';
import type { Held } from '../../shared/merge/site-state.ts';
import { isCredential } from '../../shared/model/credential.ts';
import { keyOf } from '../../shared/model/item.ts';
import type { NeverSync } from '../../shared/model/never-sync.ts';
import type { Snapshot, Update } from '../../shared/protocol/sync.ts';
import { draftReplay } from './changes.ts';
import { Pacer } from './pacer.ts';
import { Queue, type Queued } from './queue.ts';
import { Recollection, type Retired } from './recollection.ts';
import { Slots } from './slots.ts';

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

/** One site in one orb: what the server holds, what Chrome holds, and the changes between them. */
export class SiteReplica {
  version: string;
  readonly slots = new Slots();
  readonly queue: Queue;
  readonly past: Recollection;
  readonly pacer = new Pacer();
  serverEpoch: number;
  /** How many sign-outs have reached Chrome. */
  chromeEpoch: number;
  echoedAt = Number.NEGATIVE_INFINITY;
  /** The last logout here, and the credentials that have come from other orbs since. */
  logout?: { at: number; received: Set<string> };

  constructor(
    readonly site: string,
    readonly around: Surroundings,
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

  release(key: string): void {
    if (this.slots.get(key).kept) this.slots.update(key, { kept: undefined });
  }

  identify<T>(draft: T): T & { id: string; site: string } {
    return { ...draft, id: this.around.newId(), site: this.site };
  }
}
