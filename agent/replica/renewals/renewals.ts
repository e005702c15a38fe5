import { LEASE_MS, type LeaseAnswer, type LeaseOutcome, type LeaseRequest } from '../../../shared/merge/leases.ts';
import { fingerprint } from '../../../shared/model/fingerprint.ts';
import { siteOfUrl } from '../../../shared/model/site.ts';
import type { Conversation } from '../conversation.ts';
import { storeRenewal } from '../observe.ts';
import type { SiteReplica, Surroundings } from '../site-replica.ts';
import type { Sites } from '../sites.ts';
import { planRenewal, type RenewalPlan } from './plan.ts';
import { type Answer, addressOf, type HeldRequest, type RequestVerdict, withSuccessors } from './request.ts';
import { SentRenewal } from './sent-renewal.ts';

/** Chrome lets a request go by itself after 10 seconds, in case the agent hangs. */
const MAX_WAIT_MS = 9000;
/** A shorter loss of the connection is waited out. */
const OUTAGE_MS = 8000;
/** In a longer one, a request still waits for this many attempts to connect, or this long. */
const [RETRIES, RETRIES_MS] = [2, 3000];
const [ASK_AGAIN_MS, EXTEND_MS] = [250, 3000];
const TICK_MS = 100;
/** A tick this late means that the orb was paused, and that its leases may have run out. */
const PAUSE_MS = 2000;

interface HeldLease extends LeaseRequest {
  site: SiteReplica;
  /** When the server was last asked for it. */
  askedAt: number;
  answer?: LeaseAnswer;
  wasGranted?: true;
  /** The site's version at that time. News of the site often means that the holder has finished. */
  version: string;
}

interface Waiting {
  request: HeldRequest;
  since: number;
  failuresBefore: number;
  lease?: HeldLease;
  /** Its token may be one that the page has stored a moment ago, and of which the replica has yet to hear. */
  awaitsCapture: boolean;
  /** Another orb has had the lease while it waited. */
  wasRefused?: true;
}

interface LeaseMessage {
  site: SiteReplica;
  lease: LeaseRequest;
}

interface Sent {
  renewal: SentRenewal;
  lease?: HeldLease;
  isEnded?: true;
}

const subjectOf = ({ key, sent }: RenewalPlan) => fingerprint(key || sent);
const tokenOf = ({ current, sent }: RenewalPlan) => fingerprint(current ?? sent);

/**
 * M17: lets the requests that renew a token go out one at a time across all orbs. A request waits for a lease from the
 * server and for the newest token to reach Chrome, and goes out with that. The lease ends once the result is sent.
 */
export class Renewals {
  private readonly waiting = new Map<string, Waiting>();
  private readonly sent = new Map<string, Sent>();
  private outbox: LeaseMessage[] = [];
  /** Ends of leases that have lately been sent. The server does not confirm them, so a new connection gets them again. */
  private ended: (LeaseMessage & { at: number })[] = [];
  private advancedAt = 0;

  constructor(
    private readonly sites: Sites,
    private readonly server: Conversation,
    private readonly around: Surroundings,
  ) {}

  /** Milliseconds until `advance` should be called again. */
  get retryIn(): number | undefined {
    return this.waiting.size + this.sent.size > 0 || this.needsServer ? TICK_MS : undefined;
  }

  /** Whether a page or another orb is waiting for this orb to reach the server. */
  get needsServer(): boolean {
    return this.waiting.size + this.outbox.length > 0 || [...this.sent.values()].some(({ lease }) => lease);
  }

  /** If this returns true, the request waits for `markCaptured`. */
  hold(request: HeldRequest): boolean {
    const plan = this.planFor(request);
    const awaitsCapture = !plan?.key || (plan.kind === 'cookie' && !plan.isSingleUse);
    const since = this.around.now();
    this.waiting.set(request.id, { request, since, failuresBefore: this.server.outage.failures, awaitsCapture });
    return awaitsCapture;
  }

  /** The replica has been told of all that the request's page had stored. */
  markCaptured(id: string): void {
    const waiting = this.waiting.get(id);
    if (waiting) waiting.awaitsCapture = false;
  }

  /** With no answer, the request failed, or its page is gone. Returns the site of its token, if it had one. */
  answered(id: string, answer: Answer | undefined): string | undefined {
    const waiting = this.waiting.get(id);
    if (waiting) this.stopWaiting(waiting);
    const renewal = this.sent.get(id)?.renewal;
    renewal?.receive(answer, this.around.now());
    return renewal?.plan.site.site;
  }

  markCookiesSeen(id: string): void {
    this.sent.get(id)?.renewal.markCookiesSeen();
  }

  /** Chrome has let the request go as it was, since the agent did not answer in time. */
  expired(id: string): void {
    const waiting = this.waiting.get(id);
    if (!waiting) return;
    const plan = this.planFor(waiting.request);
    this.stopWaiting(waiting);
    if (plan) this.send(waiting.request, plan, undefined);
  }

  /** Chrome has ended. */
  abandon(): void {
    for (const id of [...this.waiting.keys(), ...this.sent.keys()]) this.answered(id, undefined);
    for (const { renewal } of this.sent.values()) renewal.markCookiesSeen();
  }

  receive(id: string, answer: LeaseAnswer): void {
    const waiting = [...this.waiting.values()].find(({ lease }) => lease?.id === id);
    if (!waiting?.lease) return;
    waiting.lease.answer = answer;
    if (!answer.granted) waiting.wasRefused = true;
  }

  disconnect(): void {
    for (const waiting of this.waiting.values()) this.dropLease(waiting);
    this.outbox.unshift(...this.ended.splice(0).filter(({ at }) => this.around.now() - at < LEASE_MS));
  }

  /** Moves every renewal on as far as it can go. Returns what to do with the requests whose wait is over. */
  advance(): RequestVerdict[] {
    const now = this.around.now();
    const wasPaused = Math.abs(now - this.advancedAt) > PAUSE_MS;
    this.advancedAt = now;
    for (const [id, sent] of this.sent) this.follow(id, sent, now);
    this.ended = this.ended.filter(({ at }) => now - at < LEASE_MS);
    if (!this.server.isSynced && now - this.server.outage.since > OUTAGE_MS) this.outbox = [];
    return [...this.waiting.values()].flatMap((waiting) => {
      if (wasPaused) waiting.since = now;
      if (wasPaused) this.dropLease(waiting);
      const verdict = this.decide(waiting, now);
      if (verdict) this.stopWaiting(waiting);
      return verdict ?? [];
    });
  }

  /** A lease ends only behind the change that has the new token, so that the next holder finds it there. */
  takeMessages(): { site: string; lease: LeaseRequest }[] {
    if (!this.server.isSynced) return [];
    const isReady = ({ site, lease }: LeaseMessage) => !lease.outcome || !this.server.hasUnsentRenewal(site);
    const ready = this.outbox.filter(isReady);
    this.outbox = this.outbox.filter((message) => !isReady(message));
    for (const message of ready) if (message.lease.outcome) this.ended.push({ ...message, at: this.around.now() });
    return ready.map(({ site, lease }) => ({ site: site.site, lease }));
  }

  private planFor(request: HeldRequest): RenewalPlan | undefined {
    const names = new Set([siteOfUrl(request.pageUrl), siteOfUrl(request.url)]);
    return planRenewal(
      request,
      [...names].flatMap((name) => this.sites.all.get(name ?? '') ?? []),
    );
  }

  private decide(waiting: Waiting, now: number): RequestVerdict | undefined {
    const { request } = waiting;
    const { id } = request;
    const plan = this.planFor(request);
    const isLate = now - waiting.since >= MAX_WAIT_MS;
    const address = addressOf(request.method, new URL(request.url), request.body);
    const unended = [...this.sent.values()].flatMap(({ renewal, isEnded }) => (isEnded ? [] : renewal.plan));
    const mayCarrySuccessor = !plan?.key && unended.some((own) => own.address === address && own.isSingleUse);
    if (!isLate && (waiting.awaitsCapture || mayCarrySuccessor)) return undefined;
    if (!plan || this.server.isHandingIn) return { id, do: 'send' };
    const refuse = (why: 'read-only' | 'no-successor' | 'busy'): RequestVerdict => {
      plan.site.notify(why);
      return { id, do: 'fail' };
    };
    if (this.around.readOnly && !this.around.renew) return plan.isSingleUse ? refuse('read-only') : { id, do: 'send' };

    const isBehindOwn = unended.some((own) => own.site === plan.site && subjectOf(own) === subjectOf(plan));
    if (isBehindOwn && !isLate) return undefined;
    if (!this.server.isSynced) {
      if (!isLate && !this.isServerAway(waiting, now)) return undefined;
      return plan.current === undefined ? refuse('no-successor') : this.send(request, plan, undefined);
    }

    const lease = isLate ? waiting.lease : this.ask(waiting, plan, now);
    if (!lease?.answer?.granted) {
      if (!isLate) return undefined;
      // Another request is still out with this token, and a second use could end the session.
      const isInUse = (isBehindOwn || waiting.wasRefused) && (plan.isSingleUse || plan.kind === 'refresh');
      return isInUse ? refuse('busy') : this.send(request, plan, undefined);
    }

    if (!isLate && !plan.site.isSettled(plan.key)) return undefined;
    // The server must hear which token goes out, and may know something of that one.
    if (!isLate && lease.token !== tokenOf(plan)) {
      Object.assign(lease, { token: tokenOf(plan), answer: undefined, wasGranted: true });
      this.post(lease, now);
      return undefined;
    }
    const earlier = lease.token === tokenOf(plan) ? lease.answer.earlier : undefined;
    if (earlier === 'spent' && plan.key && !isLate) return undefined;
    if (earlier === 'spent' || plan.current === undefined) return refuse('no-successor');
    if (earlier === 'unknown') plan.site.notify('uncoordinated');
    waiting.lease = undefined;
    return this.send(request, plan, lease);
  }

  private isServerAway({ since, failuresBefore }: Waiting, now: number): boolean {
    const { outage, isDown } = this.server;
    const wasTried = outage.failures - failuresBefore >= RETRIES || now - since >= RETRIES_MS;
    return isDown && now - outage.since >= OUTAGE_MS && wasTried;
  }

  private ask(waiting: Waiting, plan: RenewalPlan, now: number): HeldLease {
    const { site } = plan;
    const subject = subjectOf(plan);
    if (waiting.lease && (waiting.lease.site !== site || waiting.lease.subject !== subject)) this.dropLease(waiting);
    if (waiting.lease?.wasGranted && waiting.lease.answer?.granted === false) this.dropLease(waiting);
    const isNew = !waiting.lease;
    waiting.lease ??= { id: this.around.newId(), subject, token: '', site, askedAt: now, version: site.version };
    const { lease } = waiting;
    const isRefused = lease.answer?.granted === false;
    if (isNew || (isRefused && (lease.version !== site.version || now - lease.askedAt >= ASK_AGAIN_MS))) {
      lease.token = tokenOf(plan);
      this.post(lease, now);
    }
    return lease;
  }

  private send(request: HeldRequest, plan: RenewalPlan, lease: HeldLease | undefined): RequestVerdict {
    const now = this.around.now();
    const renewal = new SentRenewal(plan, now, lease?.id);
    this.sent.set(request.id, { renewal, lease });
    plan.site.renewals.add(renewal);
    if (!lease && (plan.isSingleUse || plan.kind === 'refresh')) plan.site.notify('uncoordinated');
    const follow = plan.kind === 'cookie' && !plan.site.keepsToItself(plan.key, null) ? 'status' : 'body';
    return { id: request.id, do: 'send', changed: withSuccessors(request, plan.successors), follow };
  }

  private follow(id: string, sent: Sent, now: number): void {
    const { renewal, lease } = sent;
    const { site, key } = renewal.plan;
    const outcome = sent.isEnded ? undefined : renewal.outcome(now);
    if (outcome) {
      const successor = renewal.unstoredSuccessor();
      if (successor) storeRenewal(this.sites.touch(site.site), renewal, key, successor);
      if (lease) this.end(lease, outcome);
      Object.assign(sent, { isEnded: true, lease: undefined });
    } else if (lease && this.server.isSynced && now - lease.askedAt >= EXTEND_MS) {
      this.post(lease, now);
    }
    if (!sent.isEnded || !renewal.isOver(now)) return;
    this.sent.delete(id);
    site.renewals.delete(renewal);
  }

  private post(lease: HeldLease, now: number): void {
    const { site, id, subject, token } = lease;
    Object.assign(lease, { askedAt: now, version: site.version });
    this.outbox.push({ site, lease: { id, subject, token } });
  }

  private end({ site, id, subject, token }: HeldLease, outcome: LeaseOutcome): void {
    this.outbox = [
      ...this.outbox.filter(({ lease }) => lease.id !== id),
      { site, lease: { id, subject, token, outcome } },
    ];
  }

  private dropLease(waiting: Waiting): void {
    if (waiting.lease) this.end(waiting.lease, 'kept');
    waiting.lease = undefined;
  }

  private stopWaiting(waiting: Waiting): void {
    this.dropLease(waiting);
    this.waiting.delete(waiting.request.id);
  }
}
