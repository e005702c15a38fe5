import pLimit from 'p-limit';
import type { Receipt } from '../../shared/model/change.ts';
import type { LeaseAnswer } from '../../shared/model/lease.ts';
import { PART_SIZE } from '../../shared/model/limits.ts';
import type { Update } from '../../shared/protocol/sync.ts';
import { CommitBuilder, type PendingChange, type PendingEvidence, type PendingLease } from './commit-builder.ts';
import { NO_STATE, type SiteHead, type StoredSite, type SyncDependencies } from './interfaces.ts';
import { encode } from './messages.ts';
import { type LoadedSite, ProfileCache, ProfileDeletedError } from './profile-cache.ts';
import { batchSitesBySize, sitesMessages, sizeOfHead } from './snapshots.ts';
import type { Subscription } from './subscription.ts';

export interface Submission<Pending, Answer> {
  pending: Pending;
  /** Called right after the resulting update is broadcast, and before the next update. */
  done(answer: Answer): void;
  failed(error: unknown): void;
}

/** A request that waits for the next commit. `addTo` returns a callback to run once the commit is durable. */
interface QueuedRequest {
  pending: { site: string; threadId?: string };
  addTo(builder: CommitBuilder, loaded: LoadedSite): () => void;
  failed(error: unknown): void;
}

/**
 * The live sync of one profile on this node: commits its changes and broadcasts them to its subscribed orbs. Its tasks
 * run one at a time, so no orb sees a change before it is durable.
 */
export class SyncRoom {
  readonly cache: ProfileCache;
  private readonly subscribers = new Set<Subscription>();
  private waiting: QueuedRequest[] = [];
  private readonly serially = pLimit(1);
  private openCount = 0;

  constructor(
    private readonly profileId: string,
    private readonly deps: SyncDependencies,
    private readonly onIdle: () => void,
  ) {
    this.cache = new ProfileCache(profileId, deps.store);
  }

  submit({ pending, done, failed }: Submission<PendingChange, Receipt>): void {
    const addTo = (builder: CommitBuilder, loaded: LoadedSite) => {
      const { update, receipt } = builder.add(pending, loaded);
      return () => {
        this.broadcastUpdate(update);
        done(receipt);
      };
    };
    this.enqueue({ pending, addTo, failed });
  }

  /** A lease is committed like a change, so two nodes cannot both grant it. */
  lease({ pending, done, failed }: Submission<PendingLease, LeaseAnswer>): void {
    const addTo = (builder: CommitBuilder, loaded: LoadedSite) => {
      const answer = builder.lease(pending, loaded);
      return () => done(answer);
    };
    this.enqueue({ pending, addTo, failed });
  }

  addEvidence({ pending, done, failed }: Submission<PendingEvidence, void>): void {
    const addTo = (builder: CommitBuilder, loaded: LoadedSite) => {
      const update = builder.addEvidence(pending, loaded);
      return () => {
        this.broadcastUpdate(update);
        done();
      };
    };
    this.enqueue({ pending, addTo, failed });
  }

  /** Removes a site's expired and surplus cookies (D7). */
  sweep(site: string): Promise<void> {
    return new Promise((done, failed) => {
      const addTo = (builder: CommitBuilder, loaded: LoadedSite) => {
        const update = builder.sweep(site, loaded);
        return () => {
          this.broadcastUpdate(update);
          if (this.subscribers.size === 0) this.cache.loaded.delete(site);
          done();
        };
      };
      this.enqueue({ pending: { site }, addTo, failed });
    });
  }

  /** Resolves once the orb has been told `synced` or `outdated`. */
  async subscribe(subscription: Subscription, have: string | [string, string][]): Promise<void> {
    await this.keepOpen(async () => {
      await this.runExclusive(() => this.catchUp());
      if (typeof have === 'string') {
        return this.runExclusive(async () => {
          if (have === this.cache.digest) this.addSubscriber(subscription);
          else subscription.send([encode({ type: 'outdated', profileId: this.profileId })]);
        });
      }
      // A large catch-up is sent at the orb's pace without blocking the room. What changed meanwhile is sent after it.
      const versions = new Map(have);
      const heads = [...this.outdatedSites(versions)];
      const isLarge = heads.reduce((sum, head) => sum + head.size + sizeOfHead(head), 0) > PART_SIZE;
      for (const sites of isLarge ? batchSitesBySize(heads) : []) {
        for (const message of await this.snapshotsFor(subscription, sites, versions)) {
          subscription.sendSnapshots([message]);
          // `drained` resolves at once for a fast reader, so also yield to the event loop for other users.
          await Promise.all([subscription.drained(), this.deps.afterPendingInput()]);
        }
      }
      await this.runExclusive(async () => {
        for (const sites of batchSitesBySize(this.outdatedSites(versions)))
          subscription.sendSnapshots(await this.snapshotsFor(subscription, sites, versions));
        this.addSubscriber(subscription);
      });
    });
  }

  /** Loads and broadcasts what other nodes have committed. */
  refresh(): Promise<void> {
    return this.runExclusive(() => this.catchUp()).catch((error) => {
      for (const subscription of this.subscribers) {
        error instanceof ProfileDeletedError ? subscription.end() : subscription.fail(error);
      }
    });
  }

  unloadSites(): Promise<void> {
    return this.runExclusive(async () => this.cache.loaded.clear());
  }

  /** Keeps the room and its cache open until the work has finished. */
  keepOpen<T>(work: () => Promise<T>): Promise<T> {
    this.openCount++;
    return work().finally(() => {
      this.openCount--;
      this.closeIfIdle();
    });
  }

  /** Group commit: requests that arrive together, or while a commit is running, share the next commit. */
  private enqueue(submission: QueuedRequest): void {
    if (this.waiting.push(submission) === 1) void this.runExclusive(() => this.commitWaiting());
  }

  private runExclusive<T>(work: () => Promise<T>): Promise<T> {
    return this.keepOpen(() => this.serially(work));
  }

  private closeIfIdle(): void {
    if (this.openCount === 0 && this.subscribers.size === 0) this.onIdle();
  }

  private addSubscriber(subscription: Subscription): void {
    if (!subscription.isActive) return;
    this.subscribers.add(subscription);
    subscription.onEnded(() => this.subscribers.delete(subscription) && this.closeIfIdle());
    subscription.send([encode({ type: 'synced', profileId: this.profileId })]);
  }

  private *outdatedSites(versions: Map<string, string>): Generator<SiteHead> {
    const { heads } = this.cache;
    const now = this.deps.now();
    // Skip a site that the orb does not have and that the sweeper is about to delete.
    const isGone = ({ site, epoch, routes, lastExpiry = now }: SiteHead) =>
      !versions.has(site) && epoch === 0 && !routes && lastExpiry < now;
    for (const head of heads.values()) if (versions.get(head.site) !== head.version && !isGone(head)) yield head;
    for (const [site, version] of versions) if (version !== '' && !heads.has(site)) yield { site, ...NO_STATE };
  }

  private async snapshotsFor(
    subscription: Subscription,
    sites: string[],
    versions: Map<string, string>,
  ): Promise<Iterable<string>> {
    if (!subscription.isActive) return [];
    const stored = await this.read(sites);
    for (const { head } of stored) versions.set(head.site, head.version);
    return sitesMessages(this.profileId, stored);
  }

  /** A site that does not exist reads as an empty one. */
  private async read(sites: string[]): Promise<StoredSite[]> {
    const stored = new Map<string, StoredSite>(sites.map((site) => [site, { head: { site, ...NO_STATE }, items: [] }]));
    for (const found of await this.deps.store.read(this.profileId, sites)) stored.set(found.head.site, found);
    return [...stored.values()];
  }

  private catchUp(): Promise<void> {
    return this.cache.catchUp(async (changed) => {
      if (this.subscribers.size === 0) return;
      for (const sites of batchSitesBySize(changed)) {
        this.broadcast([...sitesMessages(this.profileId, await this.read(sites))]);
      }
    });
  }

  private broadcastUpdate(update: Update | undefined): void {
    if (update) this.broadcast([encode({ type: 'update', profileId: this.profileId, update })]);
  }

  private broadcast(messages: string[]): void {
    for (const subscription of this.subscribers) subscription.send(messages);
  }

  private async commitWaiting(): Promise<void> {
    await this.deps.afterPendingInput();
    const batch = this.waiting;
    this.waiting = [];
    try {
      if (this.cache.seq < 0) await this.catchUp();
      while (!(await this.tryCommit(batch))) await this.catchUp();
    } catch (error) {
      for (const submission of batch) submission.failed(error);
    }
  }

  /** Returns false if another node committed first. */
  private async tryCommit(batch: QueuedRequest[]): Promise<boolean> {
    const builder = new CommitBuilder(this.cache, this.deps, new Set(batch.map(({ pending }) => pending.site)));
    const answers: (() => void)[] = [];
    let committed = false;
    try {
      for (const { pending, addTo, failed } of batch) {
        const { site, threadId } = pending;
        // A site that cannot be read fails its own changes only.
        const loaded =
          this.cache.getIfLoaded(site, threadId) ??
          (await this.cache.load(site, threadId).catch((error: unknown) => ({ error })));
        if ('error' in loaded) answers.push(() => failed(loaded.error));
        else answers.push(addTo(builder, loaded));
      }
      const commit = builder.finish();
      committed = await this.deps.store.commit(commit);
      if (!committed) return false;
      const heads = commit.sites.map(({ head }) => head);
      this.cache.advance(commit.seq + 1, heads, commit.dropped);
      const emptied = builder.emptied.map((head) => ({ head, items: [] }));
      for (const { head } of emptied) this.cache.loaded.delete(head.site);
      answers.push(() => this.broadcast([...sitesMessages(this.profileId, emptied)]));
    } finally {
      if (!committed) for (const { pending } of batch) this.cache.loaded.delete(pending.site);
    }
    for (const answer of answers) answer();
    for (const event of builder.signInEvents) this.deps.onSignIn?.(event);
    return true;
  }
}
