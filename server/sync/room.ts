import pLimit from 'p-limit';
import type { Receipt } from '../../shared/model/change.ts';
import type { LeaseAnswer } from '../../shared/model/lease.ts';
import { PART_SIZE } from '../../shared/model/limits.ts';
import { Draft, type LeaseProposal, type Proposal } from './commit-builder.ts';
import { NO_STATE, type SiteHead, type StoredSite, type Surroundings } from './interfaces.ts';
import { encode } from './messages.ts';
import { type OpenSite, ProfileCache, ProfileGone } from './profile-cache.ts';
import { inParts, sitesMessages, sizeOfHead } from './snapshots.ts';
import type { Subscription } from './subscription.ts';

export interface Submission<Asked, Answer> {
  proposal: Asked;
  /** Called right after its update has gone out, and before the next one. */
  done(answer: Answer): void;
  failed(error: unknown): void;
}

/** A submission that waits for the next commit. `addTo` returns what to do once that is on disk. */
interface Waiting {
  proposal: { site: string; threadId?: string };
  addTo(draft: Draft, open: OpenSite): () => void;
  failed(error: unknown): void;
}

/** A profile on this node. Its work runs one step at a time, so nobody sees a change before it is on disk. */
export class Room {
  readonly cache: ProfileCache;
  private readonly subscribers = new Set<Subscription>();
  private waiting: Waiting[] = [];
  private readonly serially = pLimit(1);
  private users = 0;

  constructor(
    private readonly profileId: string,
    private readonly around: Surroundings,
    private readonly onIdle: () => void,
  ) {
    this.cache = new ProfileCache(profileId, around.store);
  }

  submit({ proposal, done, failed }: Submission<Proposal, Receipt>): void {
    const addTo = (draft: Draft, open: OpenSite) => {
      const { update, receipt } = draft.add(proposal, open);
      return () => {
        if (update) this.broadcast([encode({ type: 'update', profileId: this.profileId, update })]);
        done(receipt);
      };
    };
    this.enqueue({ proposal, addTo, failed });
  }

  /** A lease is committed like a change, so two nodes cannot both grant it. */
  lease({ proposal, done, failed }: Submission<LeaseProposal, LeaseAnswer>): void {
    const addTo = (draft: Draft, open: OpenSite) => {
      const answer = draft.lease(proposal, open);
      return () => done(answer);
    };
    this.enqueue({ proposal, addTo, failed });
  }

  /** D7: removes what has aged out of a site. */
  sweep(site: string): Promise<void> {
    return new Promise((done, failed) => {
      const addTo = (draft: Draft, open: OpenSite) => {
        const update = draft.sweep(site, open);
        return () => {
          if (update) this.broadcast([encode({ type: 'update', profileId: this.profileId, update })]);
          if (this.subscribers.size === 0) this.cache.open.delete(site);
          done();
        };
      };
      this.enqueue({ proposal: { site }, addTo, failed });
    });
  }

  /** Resolves once the orb has been told `synced` or `outdated`. */
  async subscribe(subscription: Subscription, have: string | [string, string][]): Promise<void> {
    await this.whileOpen(async () => {
      await this.step(() => this.catchUp());
      if (typeof have === 'string') {
        return this.step(async () => {
          if (have === this.cache.digest) this.admit(subscription);
          else subscription.send([encode({ type: 'outdated', profileId: this.profileId })]);
        });
      }
      // Large parts go at the orb's pace while the room carries on. Then comes what still differs.
      const versions = new Map(have);
      const heads = [...this.differing(versions)];
      const isLarge = heads.reduce((sum, head) => sum + head.size + sizeOfHead(head), 0) > PART_SIZE;
      for (const sites of isLarge ? inParts(heads) : []) {
        for (const message of await this.snapshotsFor(subscription, sites, versions)) {
          subscription.sendRequested([message]);
          // A reader that keeps up never makes this wait, and other users must get their turn all the same.
          await Promise.all([subscription.drained(), this.around.inputRead()]);
        }
      }
      await this.step(async () => {
        for (const sites of inParts(this.differing(versions)))
          subscription.sendRequested(await this.snapshotsFor(subscription, sites, versions));
        this.admit(subscription);
      });
    });
  }

  /** Another node may have committed. */
  refresh(): Promise<void> {
    return this.step(() => this.catchUp()).catch((error) => {
      for (const subscription of this.subscribers) {
        error instanceof ProfileGone ? subscription.end() : subscription.fail(error);
      }
    });
  }

  dropOpenSites(): Promise<void> {
    return this.step(async () => this.cache.open.clear());
  }

  /** The room and its cache stay for as long as the work takes. */
  whileOpen<T>(work: () => Promise<T>): Promise<T> {
    this.users++;
    return work().finally(() => {
      this.users--;
      this.closeIfIdle();
    });
  }

  /** Submissions that arrive together share a commit, and so do those that arrive while one is under way. */
  private enqueue(submission: Waiting): void {
    if (this.waiting.push(submission) === 1) void this.step(() => this.commitWaiting());
  }

  private step<T>(work: () => Promise<T>): Promise<T> {
    return this.whileOpen(() => this.serially(work));
  }

  private closeIfIdle(): void {
    if (this.users === 0 && this.subscribers.size === 0) this.onIdle();
  }

  private admit(subscription: Subscription): void {
    if (!subscription.isActive) return;
    this.subscribers.add(subscription);
    subscription.whenEnded(() => this.subscribers.delete(subscription) && this.closeIfIdle());
    subscription.send([encode({ type: 'synced', profileId: this.profileId })]);
  }

  private *differing(versions: Map<string, string>): Generator<SiteHead> {
    const { heads } = this.cache;
    const now = this.around.now();
    // A new orb has no use for a site that is about to be swept away whole.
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
    for (const found of await this.around.store.read(this.profileId, sites)) stored.set(found.head.site, found);
    return [...stored.values()];
  }

  private catchUp(): Promise<void> {
    return this.cache.catchUp(async (changed) => {
      if (this.subscribers.size === 0) return;
      for (const sites of inParts(changed)) {
        this.broadcast([...sitesMessages(this.profileId, await this.read(sites))]);
      }
    });
  }

  private broadcast(messages: string[]): void {
    for (const subscription of this.subscribers) subscription.send(messages);
  }

  private async commitWaiting(): Promise<void> {
    await this.around.inputRead();
    const batch = this.waiting;
    this.waiting = [];
    try {
      if (this.cache.seq < 0) await this.catchUp();
      while (!(await this.tryCommit(batch))) await this.catchUp();
    } catch (error) {
      for (const submission of batch) submission.failed(error);
    }
  }

  /** False when another node came first. */
  private async tryCommit(batch: Waiting[]): Promise<boolean> {
    const draft = new Draft(this.cache, this.around, new Set(batch.map(({ proposal }) => proposal.site)));
    const answers: (() => void)[] = [];
    let committed = false;
    try {
      for (const { proposal, addTo, failed } of batch) {
        const { site, threadId } = proposal;
        // A site that cannot be read fails its own changes only.
        const open =
          this.cache.loaded(site, threadId) ??
          (await this.cache.load(site, threadId).catch((error: unknown) => ({ error })));
        if ('error' in open) answers.push(() => failed(open.error));
        else answers.push(addTo(draft, open));
      }
      const commit = draft.finish();
      committed = await this.around.store.commit(commit);
      if (!committed) return false;
      const heads = commit.sites.map(({ head }) => head);
      this.cache.advance(commit.seq + 1, heads, commit.dropped);
      const emptied = draft.emptied.map((head) => ({ head, items: [] }));
      for (const { head } of emptied) this.cache.open.delete(head.site);
      answers.push(() => this.broadcast([...sitesMessages(this.profileId, emptied)]));
    } finally {
      if (!committed) for (const { proposal } of batch) this.cache.open.delete(proposal.site);
    }
    for (const answer of answers) answer();
    return true;
  }
}
