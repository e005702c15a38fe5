import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { NeverSync } from '../../shared/model/never-sync.ts';
import type { Assignment, OrbMessage } from '../../shared/protocol/sync.ts';
import { describeError, Failure } from '../util/failure.ts';
import { log } from '../util/log.ts';
import type { ChromeWriter } from './apply/chrome-writer.ts';
import { ReplicaStore, type StoredProfile } from './link/replica-store.ts';
import { planHostRemoval } from './replica/host-removal.ts';
import { Replica } from './replica/replica.ts';
import type { ReplicaDependencies } from './replica/site/site-replica.ts';
import type { StoredSite } from './replica/site/sites.ts';
import type { ProfileMessage } from './replica/sync-client.ts';

export interface LocalProfileContext {
  /** Loopback hosts are this orb's own (X3). */
  insideOrb: boolean;
  send(message: OrbMessage): void;
  /** Tries at once to reach a server that is away. */
  reconnect?(): void;
  /** The storage keys of the site data that came with the profile. */
  savedStorageKeys?(): string[];
  onProgress(): void;
}

const RECONNECT_MS = 250;
const MAX_NAMED_SITES = 10;

/** Clones of a paused machine produce the same random bytes, so the time in nanoseconds is added. */
const newId = () => randomBytes(9).toString('base64url') + process.hrtime.bigint().toString(36);

/**
 * One profile in this orb. It feeds the replica its inputs, and passes its outputs to the disk, the server and Chrome.
 */
export class LocalProfile {
  readonly replica: Replica;
  /** Set while a Chrome is running and accepts writes. */
  writer?: ChromeWriter;
  private readonly deps: ReplicaDependencies;
  private store?: ReplicaStore;
  /** Sites that could not be stored because the disk is full. */
  private readonly unstored = new Map<string, StoredSite>();
  private subscribedIn?: number;
  private reconnectedAt = 0;
  private removingHostsIn?: ChromeWriter;
  private paced?: NodeJS.Timeout;

  constructor(
    public profile: StoredProfile,
    neverSync: readonly string[],
    private readonly context: LocalProfileContext,
    store?: ReplicaStore,
  ) {
    this.deps = {
      readOnly: profile.readOnly,
      renew: !!profile.renew,
      neverSync: this.exclusions(neverSync),
      now: Date.now,
      newId,
    };
    this.replica = new Replica(profile.id, this.deps, store?.load());
    this.store = store;
  }

  static load(path: string, neverSync: readonly string[], context: LocalProfileContext): LocalProfile | undefined {
    try {
      const store = existsSync(path) ? new ReplicaStore(path) : undefined;
      if (store?.profile) return new LocalProfile(store.profile, neverSync, context, store);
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
      const added = neverSync.filter((host) => !(was.neverSync ?? this.deps.neverSync.hosts).includes(host));
      const withdrawal =
        added.length > 0
          ? planHostRemoval(was.withdrawal, added, this.replica.recordedItems, this.context.savedStorageKeys?.() ?? [])
          : was.withdrawal;
      this.profile = { ...profile, readOnly, renew, neverSync, withdrawal };
      Object.assign(this.deps, { readOnly, renew, neverSync: this.exclusions(neverSync) });
      if (was.readOnly && !readOnly) this.replica.releaseLocalOnly();
      if (this.store && JSON.stringify(was) !== JSON.stringify(this.profile)) this.store.profile = this.profile;
      if (this.subscribedIn !== generation) this.replica.server.subscribe();
      this.subscribedIn = generation;
    } else {
      this.subscribedIn = undefined;
      handIn.includes(this.profile.id) ? this.replica.server.startFinalUpload() : this.replica.server.disconnect();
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

  /** Call after every input to the replica. Its changes are stored before the server or Chrome gets them. */
  readonly step = (): void => {
    const { replica, writer } = this;
    const decisions = replica.renewals.advance();
    const chromeWrites = writer ? replica.takeChromeWrites() : [];
    const { messages, retryIn } = replica.takeMessages();
    this.persist();
    for (const message of messages) this.context.send(message);
    writer?.setHoldRules(replica.takeHoldRules('changed'));
    for (const [site, due] of chromeWrites) writer?.write(site, due);
    if (writer) this.removeHosts(writer);
    for (const decision of decisions) writer?.release(decision);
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

  /** Removes newly excluded hosts from Chrome. The task stays on disk until that has succeeded. */
  private removeHosts(writer: ChromeWriter): void {
    const { withdrawal } = this.profile;
    if (!withdrawal || this.removingHostsIn === writer) return;
    this.removingHostsIn = writer;
    const finish = () => {
      if (this.profile.withdrawal === withdrawal) this.profile = { ...this.profile, withdrawal: undefined };
      if (this.store) this.store.profile = this.profile;
      this.removingHostsIn = undefined;
      this.step();
    };
    writer
      .removeHosts(withdrawal)
      .then(finish)
      .catch((error) => log('Could not remove an excluded host from Chrome.', error));
  }

  /** Skips the reconnect backoff, because a page is waiting for a lease. */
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
    for (const unstored of this.replica.takeUnstoredSites()) {
      const earlier = this.unstored.get(unstored.site)?.keyStates;
      this.unstored.set(
        unstored.site,
        earlier ? { ...unstored, keyStates: [...new Map([...earlier, ...unstored.keyStates])] } : unstored,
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
