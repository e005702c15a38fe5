import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { NeverSync } from '../../shared/model/never-sync.ts';
import type { Assignment, OrbMessage } from '../../shared/protocol/sync.ts';
import { describeError, Failure } from '../util/failure.ts';
import { log } from '../util/log.ts';
import { type HeldProfile, ReplicaStore } from './link/replica-store.ts';
import type { ProfileMessage } from './replica/conversation.ts';
import type { Order } from './replica/orders.ts';
import type { HoldRule } from './replica/renewals/hold-rules.ts';
import type { RequestVerdict } from './replica/renewals/request.ts';
import { Replica } from './replica/replica.ts';
import type { Surroundings } from './replica/site-replica.ts';
import type { StoredSite } from './replica/sites.ts';
import { type Withdrawal, withdrawing } from './replica/withdrawal.ts';

export interface HoldingContext {
  /** Loopback hosts are this orb's own (X3). */
  insideOrb: boolean;
  send(message: OrbMessage): void;
  /** Tries at once to reach a server that is away. */
  reconnect?(): void;
  /** The storage keys of the site data that came with the profile. */
  savedStorageKeys?(): string[];
  onProgress(): void;
}

/** Carries the replica's decisions out in a running Chrome. */
export interface ChromeWriter {
  write(site: string, orders: Order[]): void;
  setHoldRules(rules: ReadonlyMap<string, HoldRule | undefined>): void;
  release(verdict: RequestVerdict): void;
  withdraw(withdrawal: Withdrawal): Promise<void>;
}

const RECONNECT_MS = 250;
const MAX_NAMED_SITES = 10;

/** Clones of a paused machine draw the same random numbers, but not at the same nanosecond. */
const newId = () => randomBytes(9).toString('base64url') + process.hrtime.bigint().toString(36);

/** A profile that this orb holds or is fetching: its replica, driven against the disk, the link and Chrome. */
export class Holding {
  readonly replica: Replica;
  /** Set while a Chrome takes orders. */
  writer?: ChromeWriter;
  private readonly around: Surroundings;
  private store?: ReplicaStore;
  /** What a full disk has kept from being stored. */
  private readonly unstored = new Map<string, StoredSite>();
  private subscribedIn?: number;
  private reconnectedAt = 0;
  private withdrawingFrom?: ChromeWriter;
  private paced?: NodeJS.Timeout;

  constructor(
    public profile: HeldProfile,
    neverSync: readonly string[],
    private readonly context: HoldingContext,
    store?: ReplicaStore,
  ) {
    this.around = {
      readOnly: profile.readOnly,
      renew: !!profile.renew,
      neverSync: this.exclusions(neverSync),
      now: Date.now,
      newId,
    };
    this.replica = new Replica(profile.id, this.around, store?.load());
    this.store = store;
  }

  static load(path: string, neverSync: readonly string[], context: HoldingContext): Holding | undefined {
    try {
      const store = existsSync(path) ? new ReplicaStore(path) : undefined;
      if (store?.profile) return new Holding(store.profile, neverSync, context, store);
      store?.close();
      return undefined;
    } catch (error) {
      if (!/^SQLITE_(?:CORRUPT|NOTADB)/.test(describeError(error).code)) throw error;
      throw new Failure(
        `${path} is damaged, and with it any unsent change; empty that file to fetch the profile anew.`,
      );
    }
  }

  /** The queue is in memory alone, since the disk is full. */
  get hasUnstored(): boolean {
    return this.unstored.size > 0;
  }

  get problems(): string[] {
    const { oversizedSites, clearedSites, notices } = this.replica;
    const cleared =
      clearedSites.slice(0, MAX_NAMED_SITES).join(', ') + (clearedSites.length > MAX_NAMED_SITES ? ' and more' : '');
    return [
      ...notices,
      ...(cleared
        ? [
            `Chrome's cookies were cleared, so this orb alone is signed out of ${cleared}; run "amp-profile use ${this.profile.name}" to bring the profile back.`,
          ]
        : []),
      ...(this.hasUnstored ? ['The queue cannot be stored, so a restart would lose it; free some disk space.'] : []),
      ...(oversizedSites.length > 0
        ? [`Items of ${oversizedSites.join(', ')} are past a size limit and stay in this orb; remove some data there.`]
        : []),
    ];
  }

  /** Begins to keep on disk what was fetched into memory. */
  storeAt(path: string): void {
    this.store = new ReplicaStore(path);
    // A new Chrome follows, and this way each item is stored once.
    this.replica.restart();
    this.persist();
    if (this.unstored.size > 0) {
      this.close();
      throw new Failure('The profile cannot be stored in this orb; free some disk space.');
    }
    this.store.profile = this.profile;
  }

  /** Call with each assignment that the server sends. */
  follow({ profile, readOnly, renew, neverSync, generation, handIn }: Assignment): void {
    if (profile?.id === this.profile.id) {
      const was = this.profile;
      const added = neverSync.filter((host) => !(was.neverSync ?? this.around.neverSync.hosts).includes(host));
      const withdrawal =
        added.length > 0
          ? withdrawing(was.withdrawal, added, this.replica.recordedItems, this.context.savedStorageKeys?.() ?? [])
          : was.withdrawal;
      this.profile = { ...profile, readOnly, renew, neverSync, withdrawal };
      Object.assign(this.around, { readOnly, renew, neverSync: this.exclusions(neverSync) });
      if (was.readOnly && !readOnly) this.replica.releaseKept();
      if (this.store && JSON.stringify(was) !== JSON.stringify(this.profile)) this.store.profile = this.profile;
      if (this.subscribedIn !== generation) this.replica.server.subscribe();
      this.subscribedIn = generation;
    } else {
      this.subscribedIn = undefined;
      handIn.includes(this.profile.id) ? this.replica.server.handIn() : this.replica.server.disconnect();
    }
    this.step();
  }

  disconnect(): void {
    this.subscribedIn = undefined;
    this.replica.disconnect();
  }

  receive(message: ProfileMessage): void {
    this.replica.receive(message);
    this.step();
  }

  /** Call after anything has reached the replica. */
  readonly step = (): void => {
    const { replica, writer } = this;
    const verdicts = replica.renewals.advance();
    const orders = writer ? replica.takeOrders() : [];
    const { messages, retryIn } = replica.takeMessages();
    this.persist();
    for (const message of messages) this.context.send(message);
    writer?.setHoldRules(replica.takeHoldRules('changed'));
    for (const [site, due] of orders) writer?.write(site, due);
    if (writer) this.withdraw(writer);
    for (const verdict of verdicts) writer?.release(verdict);
    if (replica.renewals.needsServer && replica.server.isDown) this.reconnect();
    clearTimeout(this.paced);
    if (retryIn !== undefined) this.paced = setTimeout(this.step, retryIn).unref();
    this.context.onProgress();
  };

  close(): void {
    this.disconnect();
    clearTimeout(this.paced);
    this.store?.close();
    this.store = undefined;
  }

  /** It stays on disk until a Chrome has carried it out. */
  private withdraw(writer: ChromeWriter): void {
    const { withdrawal } = this.profile;
    if (!withdrawal || this.withdrawingFrom === writer) return;
    this.withdrawingFrom = writer;
    const finish = () => {
      if (this.profile.withdrawal === withdrawal) this.profile = { ...this.profile, withdrawal: undefined };
      if (this.store) this.store.profile = this.profile;
      this.withdrawingFrom = undefined;
      this.step();
    };
    writer
      .withdraw(withdrawal)
      .then(finish)
      .catch((error) => log('Could not remove an excluded host from Chrome.', error));
  }

  /** A page is waiting, so the usual pauses between attempts are too long. */
  private reconnect(): void {
    if (Math.abs(Date.now() - this.reconnectedAt) < RECONNECT_MS) return;
    this.reconnectedAt = Date.now();
    this.context.reconnect?.();
  }

  private exclusions(hosts: readonly string[]): NeverSync {
    return new NeverSync(hosts, { loopback: this.context.insideOrb });
  }

  /** Sync goes on from memory when the disk fails, and the disk catches up when it can. */
  private persist(): void {
    if (!this.store) return;
    const wasFull = this.unstored.size > 0;
    for (const altered of this.replica.takeAlterations()) {
      const earlier = this.unstored.get(altered.site)?.slots;
      this.unstored.set(
        altered.site,
        earlier ? { ...altered, slots: [...new Map([...earlier, ...altered.slots])] } : altered,
      );
    }
    if (this.unstored.size === 0) return;
    try {
      this.store.save([...this.unstored.values()]);
      this.unstored.clear();
    } catch (error) {
      if (!wasFull) log('Could not store the queue.', error);
    }
  }
}
