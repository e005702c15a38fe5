import { profileDigest } from '../../../shared/model/fingerprint.ts';
import type { OrbMessage, ServerMessage, Snapshot } from '../../../shared/protocol/sync.ts';
import { shiftChange } from './site/clock.ts';
import type { Queued } from './site/queue.ts';
import { takeEvidence } from './site/sign-in-evidence.ts';
import type { ReplicaDependencies, SiteReplica } from './site/site-replica.ts';
import type { Sites } from './site/sites.ts';

export type ProfileMessage = Extract<ServerMessage, { profileId: string }>;

/** The replica's side of the sync protocol. Each site has at most one change in flight. */
export class SyncClient {
  private link: 'down' | 'subscribing' | 'synced' | 'final-upload' = 'down';
  private readonly inFlight = new Set<SiteReplica>();
  private requests: OrbMessage[] = [];
  private unrecordedEvidence = 0;
  private unfinished?: Snapshot;
  /** When the last connection ended, and how many connections and attempts have failed so far. */
  readonly outage: { since: number; failures: number };

  constructor(
    private readonly profileId: string,
    private readonly sites: Sites,
    private readonly deps: ReplicaDependencies,
  ) {
    this.outage = { since: deps.now(), failures: 0 };
  }

  get isDown(): boolean {
    return this.link === 'down';
  }

  get isInFinalUpload(): boolean {
    return this.link === 'final-upload';
  }

  get isSynced(): boolean {
    return this.link === 'synced';
  }

  get hasUnrecordedEvidence(): boolean {
    return this.unrecordedEvidence > 0 || this.sites.toSend.values().some((site) => site.unsentEvidence.length > 0);
  }

  get pending(): number {
    return [...this.sites.toSend].reduce((sum, site) => sum + site.queue.entries.length, 0);
  }

  /** Returns a test of whether the changes pending now are acknowledged. A busy site's queue may never be empty. */
  watchPending(): () => boolean {
    const last = [...this.sites.toSend].map(({ queue }) => ({ queue, entry: queue.entries.at(-1) }));
    return () => last.every(({ queue, entry }) => !entry || !queue.entries.includes(entry));
  }

  /** Whether a renewed token has still to go out on this connection. */
  hasUnsentRenewal(site: SiteReplica): boolean {
    return site.queue.entries.slice(this.inFlight.has(site) ? 1 : 0).some(({ change }) => change.action === 'renewal');
  }

  subscribe(): void {
    this.disconnect();
    this.link = 'subscribing';
    this.request(this.sites.all.size > 0 ? profileDigest(this.versions()) : []);
  }

  /** The thread has left this profile: queued changes are still sent, but nothing is received (X1). */
  startFinalUpload(): void {
    this.link = 'final-upload';
  }

  disconnect(): void {
    if (this.link !== 'down') this.outage.since = this.deps.now();
    this.outage.failures++;
    this.link = 'down';
    this.inFlight.clear();
    this.unrecordedEvidence = 0;
    this.requests = [];
    this.unfinished = undefined;
  }

  receive(message: Exclude<ProfileMessage, { type: 'leased' }>): void {
    switch (message.type) {
      case 'clock':
        this.sites.setClock(message.now);
        break;
      case 'outdated':
        this.request(this.versions());
        break;
      case 'sites':
        for (const part of message.sites) this.receivePart(part);
        break;
      case 'synced':
        if (this.link === 'subscribing') this.link = 'synced';
        break;
      case 'update':
        this.sites.touch(message.update.site).receive(message.update);
        break;
      case 'recorded':
        this.unrecordedEvidence--;
        break;
      case 'ack': {
        const site = this.sites.touch(message.site);
        if (site.queue.entries[0]?.change.id === message.id) this.inFlight.delete(site);
        site.acknowledge(message.id, message.receipt);
      }
    }
  }

  /** What to send now, and how many milliseconds until a slowed site has more. */
  takeMessages(): { messages: OrbMessage[]; retryIn?: number } {
    const messages = this.requests.splice(0);
    let retryIn: number | undefined;
    for (const site of this.sites.toSend) {
      if (this.deps.readOnly) this.dropQueue(site);
      const isConnected = this.link === 'synced' || this.link === 'final-upload';
      for (const evidence of isConnected ? takeEvidence(site) : []) {
        messages.push({ type: 'evidence', profileId: this.profileId, evidence });
        this.unrecordedEvidence++;
      }
      if (site.queue.entries.length + site.unsentEvidence.length === 0) this.sites.toSend.delete(site);
      if (site.queue.entries.length === 0 || this.inFlight.has(site) || !isConnected) continue;
      // L8: a sign-in must not queue up behind every other site's megabytes, so only one large change is on its way.
      if (site.queue.isNextLarge && [...this.inFlight].some(({ queue }) => queue.isNextLarge)) continue;
      const delay = site.rateLimiter.delay(this.deps.now());
      const change = delay === 0 && site.queue.take(this.deps.newId);
      if (change) {
        site.rateLimiter.spend();
        this.inFlight.add(site);
        this.sites.unstored.add(site);
        messages.push({ type: 'change', profileId: this.profileId, change: shiftChange(change, -site.clockOffset) });
      } else {
        retryIn = Math.min(retryIn ?? delay, delay);
      }
    }
    return { messages, retryIn };
  }

  /** In a thread that has become read-only, unsent writes become local-only. */
  private dropQueue(site: SiteReplica): void {
    const isHandedBack = ({ change }: Queued) => this.deps.renew && change.action === 'renewal';
    const dropped = site.queue.entries.filter((entry) => !isHandedBack(entry));
    if (dropped.some(({ sent }) => sent)) this.inFlight.delete(site);
    site.queue.entries = site.queue.entries.filter(isHandedBack);
    for (const { change } of dropped) {
      for (const { key } of change.operations) site.keyStates.update(key, { localOnly: true });
      this.sites.unstored.add(site);
    }
  }

  private receivePart(part: Snapshot): void {
    const whole = this.unfinished ? { ...part, items: this.unfinished.items.concat(part.items) } : part;
    this.unfinished = part.more ? whole : undefined;
    if (!part.more) this.sites.touch(whole.site).replace(whole);
  }

  private request(have: string | [string, string][]): void {
    this.requests.push({ type: 'subscribe', profileId: this.profileId, have });
  }

  private versions(): [string, string][] {
    return [...this.sites.all.values()].flatMap(({ site, version }): [string, string][] =>
      version ? [[site, version]] : [],
    );
  }
}
