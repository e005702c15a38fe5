import { LEASE_MS, type LeaseAnswer, type LeaseOutcome, type LeaseRequest } from '../../../../shared/model/lease.ts';
import type { ReplicaDependencies, SiteReplica } from '../site/site-replica.ts';

/** What renewals need to know of the connection to the server. */
export interface ServerConnection {
  readonly isSynced: boolean;
  readonly isDown: boolean;
  readonly isInFinalUpload: boolean;
  readonly outage: { since: number; failures: number };
  hasUnsentRenewal(site: SiteReplica): boolean;
}

export interface HeldLease extends LeaseRequest {
  site: SiteReplica;
  /** When the server was last asked for it. */
  askedAt: number;
  answer?: LeaseAnswer;
  wasGranted?: true;
  /** When the first request went out under it. */
  usedAt?: number;
  /** What has become of the token in those of its requests that have ended. */
  result?: LeaseOutcome;
  /** The site's version at that time. News of the site often means that the holder has finished. */
  version: string;
}

interface LeaseMessage {
  site: SiteReplica;
  lease: LeaseRequest;
}

/** The messages that request, extend and end this orb's leases. */
export class LeaseOutbox {
  private unsent: LeaseMessage[] = [];
  /** The server does not confirm the end of a lease, so recent ones are sent again on a new connection. */
  private ended: (LeaseMessage & { at: number })[] = [];

  constructor(
    private readonly server: ServerConnection,
    private readonly deps: ReplicaDependencies,
  ) {}

  get size(): number {
    return this.unsent.length;
  }

  request(lease: HeldLease, now: number): void {
    const { site, id, subject, token } = lease;
    Object.assign(lease, { askedAt: now, version: site.version });
    this.unsent.push({ site, lease: { id, subject, token } });
  }

  end({ site, id, subject, token }: HeldLease, outcome: LeaseOutcome): void {
    this.unsent = [
      ...this.unsent.filter(({ lease }) => lease.id !== id),
      { site, lease: { id, subject, token, outcome } },
    ];
  }

  /** The end of a lease waits for the change with the new token, so that the next holder finds that on the server. */
  take(): { site: string; lease: LeaseRequest }[] {
    if (!this.server.isSynced) return [];
    const isReady = ({ site, lease }: LeaseMessage) => !lease.outcome || !this.server.hasUnsentRenewal(site);
    const ready = this.unsent.filter(isReady);
    this.unsent = this.unsent.filter((message) => !isReady(message));
    const ends = ready.filter(({ lease }) => lease.outcome).map((message) => ({ ...message, at: this.deps.now() }));
    this.ended = [...this.recentEnds, ...ends];
    return ready.map(({ site, lease }) => ({ site: site.site, lease }));
  }

  resendEnds(): void {
    this.unsent.unshift(...this.recentEnds);
    this.ended = [];
  }

  clear(): void {
    this.unsent = [];
  }

  private get recentEnds() {
    return this.ended.filter(({ at }) => this.deps.now() - at < LEASE_MS);
  }
}
