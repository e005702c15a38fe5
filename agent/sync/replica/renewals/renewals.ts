import { fingerprint } from '../../../../shared/model/fingerprint.ts';
import type { LeaseAnswer, LeaseOutcome } from '../../../../shared/model/lease.ts';
import { siteOfUrl } from '../../../../shared/model/site.ts';
import type { Answer, Follow, HeldRequest, RequestDecision } from '../../../chrome/held-request.ts';
import { addressOf, looksLikeRenewal, withSuccessors } from '../evidence/request.ts';
import { storeRenewal } from '../site/observe.ts';
import type { ReplicaDependencies } from '../site/site-replica.ts';
import type { Sites } from '../site/sites.ts';
import { type HeldLease, LeaseOutbox, type ServerConnection } from './lease-outbox.ts';
import { planRenewal, type RenewalPlan } from './plan.ts';
import { SentRenewal } from './sent-renewal.ts';

/** Chrome lets a request go by itself after 10 seconds, in case the agent hangs. */
const MAX_WAIT_MS = 9000;
/** A shorter loss of the connection is waited out. */
const OUTAGE_MS = 8000;
/** In a longer one, a request still waits for this many attempts to connect, or this long. */
const [RETRIES, RETRIES_MS] = [2, 3000];
const [ASK_AGAIN_MS, EXTEND_MS] = [250, 3000];
/**
 * How long orbs wait for each other when a token is not known to be single-use. A typical renewal address gets longer.
 */
const [SHORT_TURN_MS, USUAL_TURN_MS] = [1000, 3000];
/** How long a refresh token waits for this orb's own request to show whether the site replaces it. */
const FIRST_ANSWER_MS = 2000;
/** Further requests go out under a lease only for this long, so that other orbs get their turn. */
const SHARE_MS = 4000;
const TICK_MS = 100;
/** A tick this late means that the orb was paused, and that its leases may have run out. */
const PAUSE_MS = 2000;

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

interface Sent {
  renewal: SentRenewal;
  lease?: HeldLease;
  isEnded?: true;
  /** It has no answer yet, like a long poll, but other requests no longer wait for it. */
  isPassed?: true;
}

const subjectOf = ({ key, sent }: RenewalPlan) => fingerprint(key || sent);
const tokenOf = ({ current, sent }: RenewalPlan) => fingerprint(current ?? sent);
const isGuarded = ({ isSingleUse, isRefreshToken }: RenewalPlan) => isSingleUse || isRefreshToken;
const turnOf = ({ address }: RenewalPlan) => (looksLikeRenewal(address) ? USUAL_TURN_MS : SHORT_TURN_MS);
const isOut = ({ isEnded, isPassed }: Sent) => !isEnded && !isPassed;

function followOf(plan: RenewalPlan): Follow {
  if (plan.kind === 'cookie' && !plan.site.isLocalOnly(plan.key, null)) return 'status';
  return isGuarded(plan) ? 'body' : 'sized-body';
}

/**
 * M17: lets the requests that renew a token go out one at a time across all orbs. A request waits for a lease from the
 * server and for the newest token to reach Chrome, and goes out with that. The lease ends once the result is sent.
 */
export class Renewals {
  private readonly waiting = new Map<string, Waiting>();
  private readonly sent = new Map<string, Sent>();
  readonly outbox: LeaseOutbox;
  private advancedAt = 0;

  constructor(
    private readonly sites: Sites,
    private readonly server: ServerConnection,
    private readonly deps: ReplicaDependencies,
  ) {
    this.outbox = new LeaseOutbox(server, deps);
  }

  /** Milliseconds until `advance` should be called again. */
  get retryIn(): number | undefined {
    return this.waiting.size + this.sent.size > 0 || this.needsServer ? TICK_MS : undefined;
  }

  /** Whether a page or another orb is waiting for this orb to reach the server. */
  get needsServer(): boolean {
    return this.waiting.size + this.outbox.size > 0 || [...this.sent.values()].some(({ lease }) => lease);
  }

  /** How many renewals have gone out whose new token may not be in the queue yet. */
  get unfinished(): number {
    return [...this.sent.values()].filter(({ isEnded, renewal }) => !isEnded && isGuarded(renewal.plan)).length;
  }

  /** If this returns true, the request waits for `markCaptured`. */
  hold(request: HeldRequest): boolean {
    const plan = this.planFor(request);
    const awaitsCapture = !plan?.key || (plan.kind === 'cookie' && !plan.isSingleUse);
    const since = this.deps.now();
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
    renewal?.receive(answer, this.deps.now());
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

  /** Chrome has ended, so no page will store a token any more. Those that have arrived are stored now. */
  abandon(): void {
    for (const id of [...this.waiting.keys(), ...this.sent.keys()]) this.answered(id, undefined);
    for (const [id, sent] of this.sent) {
      sent.renewal.markPageGone();
      this.follow(id, sent, this.deps.now());
    }
  }

  receive(id: string, answer: LeaseAnswer): void {
    const waiting = [...this.waiting.values()].find(({ lease }) => lease?.id === id);
    if (!waiting?.lease) return;
    waiting.lease.answer = answer;
    if (!answer.granted) waiting.wasRefused = true;
  }

  disconnect(): void {
    for (const waiting of this.waiting.values()) this.dropLease(waiting);
    this.outbox.resendEnds();
  }

  /** Moves every renewal on as far as it can go. Returns what to do with the requests whose wait is over. */
  advance(): RequestDecision[] {
    const now = this.deps.now();
    const wasPaused = Math.abs(now - this.advancedAt) > PAUSE_MS;
    this.advancedAt = now;
    for (const [id, sent] of this.sent) this.follow(id, sent, now);
    if (!this.server.isSynced && now - this.server.outage.since > OUTAGE_MS) this.outbox.clear();
    return [...this.waiting.values()].flatMap((waiting) => {
      if (wasPaused) waiting.since = now;
      if (wasPaused) this.dropLease(waiting);
      const decision = this.decide(waiting, now);
      if (decision) this.stopWaiting(waiting);
      return decision ?? [];
    });
  }

  private planFor(request: HeldRequest): RenewalPlan | undefined {
    const names = new Set([siteOfUrl(request.pageUrl), siteOfUrl(request.url)]);
    return planRenewal(
      request,
      [...names].flatMap((name) => this.sites.all.get(name ?? '') ?? []),
    );
  }

  private decide(waiting: Waiting, now: number): RequestDecision | undefined {
    const { request } = waiting;
    const { id } = request;
    const plan = this.planFor(request);
    const isLate = now - waiting.since >= MAX_WAIT_MS;
    const address = addressOf(request.method, new URL(request.url), request.body);
    const unended = [...this.sent.values()].flatMap(({ renewal, isEnded }) => (isEnded ? [] : renewal.plan));
    const mayCarrySuccessor = !plan?.key && unended.some((own) => own.address === address && own.isSingleUse);
    if (!isLate && (waiting.awaitsCapture || mayCarrySuccessor)) return undefined;
    if (!plan || this.server.isInFinalUpload) return { id, do: 'send' };
    const refuse = (why: 'read-only' | 'no-successor' | 'busy'): RequestDecision => {
      plan.site.notify(why);
      return { id, do: 'fail' };
    };
    if (this.deps.readOnly && !this.deps.renew) return plan.isSingleUse ? refuse('read-only') : { id, do: 'send' };

    const subject = subjectOf(plan);
    const own = [...this.sent.values()].filter(
      ({ renewal }) => renewal.plan.site === plan.site && subjectOf(renewal.plan) === subject,
    );
    const isBehindOwn = own.some(isOut);
    if (isBehindOwn && this.mayRunInParallel(own, waiting, plan, now)) {
      const held = own.find(({ lease }) => lease)?.lease;
      const isOpen = held?.token === tokenOf(plan) && now - (held.usedAt ?? now) < SHARE_MS;
      if (isOpen || !isGuarded(plan)) return this.send(request, plan, isOpen ? held : undefined);
      if (held && !isLate) return undefined;
    } else if (isBehindOwn && !isLate) return undefined;

    const hasHadTurn = !isGuarded(plan) && now - waiting.since >= turnOf(plan);
    if (!this.server.isSynced) {
      // An orb that was away may have missed the news that a usual address uses its token up.
      const goesOn = isLate || (hasHadTurn && !looksLikeRenewal(address));
      if (!goesOn && !this.isServerAway(waiting, now)) return undefined;
      return plan.current === undefined ? refuse('no-successor') : this.send(request, plan, undefined);
    }

    // One request asks for all, so that a refusal always means another orb.
    const asker = [...this.waiting.values()].find(
      ({ lease }) => lease?.site === plan.site && lease.subject === subject,
    );
    const isInLine = !!asker && asker !== waiting;
    if (isInLine) this.dropLease(waiting);
    if (asker?.lease?.answer?.granted === false) waiting.wasRefused = true;
    const lease = isLate || isInLine ? waiting.lease : this.ask(waiting, plan, now);
    if (!lease?.answer?.granted) {
      const isRefused = asker?.lease?.answer?.granted === false;
      if (!isLate && !(hasHadTurn && isRefused)) return undefined;
      // Another request is still out with this token, and a second use could end the session.
      const isElsewhere = isInLine || waiting.wasRefused;
      const isInUse = plan.isSingleUse ? isBehindOwn || isElsewhere : plan.kind === 'refresh' && isElsewhere;
      return isInUse ? refuse('busy') : this.send(request, plan, undefined);
    }

    if (!isLate && !plan.site.isSettled(plan.key)) return undefined;
    // The server must hear which token goes out, and may know something of that one.
    if (!isLate && lease.token !== tokenOf(plan)) {
      Object.assign(lease, { token: tokenOf(plan), answer: undefined, wasGranted: true });
      this.outbox.request(lease, now);
      return undefined;
    }
    const earlier = lease.token === tokenOf(plan) ? lease.answer.earlier : undefined;
    if (earlier === 'spent' && plan.key && !isLate) return undefined;
    if (earlier === 'spent' || plan.current === undefined) return refuse('no-successor');
    if (earlier === 'unknown') plan.site.notify('uncoordinated');
    waiting.lease = undefined;
    return this.send(request, plan, lease);
  }

  /** Whether a request may go out while this orb's `own` are out with the same credential, as it would in any Chrome. */
  private mayRunInParallel(own: readonly Sent[], { since }: Waiting, plan: RenewalPlan, now: number): boolean {
    if (plan.isSingleUse || plan.current === undefined) return false;
    if (!plan.isRefreshToken) return true;
    // A site that kept the token before may replace it now, so only a fresh answer counts.
    const fresh = own.filter((sent) => isOut(sent) || (sent.renewal.answeredAt ?? -1) >= since);
    if (fresh.some((sent) => isOut(sent) && sent.renewal.answeredAt !== undefined && !sent.renewal.seemsKept))
      return false;
    return fresh.some(({ renewal }) =>
      renewal.answeredAt === undefined
        ? now - renewal.sentAt >= FIRST_ANSWER_MS
        : renewal.seemsKept && renewal.plan.address === plan.address,
    );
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
    waiting.lease ??= { id: this.deps.newId(), subject, token: '', site, askedAt: now, version: site.version };
    const { lease } = waiting;
    const isRefused = lease.answer?.granted === false;
    if (isNew || (isRefused && (lease.version !== site.version || now - lease.askedAt >= ASK_AGAIN_MS))) {
      lease.token = tokenOf(plan);
      this.outbox.request(lease, now);
    }
    return lease;
  }

  private send(request: HeldRequest, plan: RenewalPlan, lease: HeldLease | undefined): RequestDecision {
    const now = this.deps.now();
    const renewal = new SentRenewal(plan, now, lease?.id);
    this.sent.set(request.id, { renewal, lease });
    if (lease) lease.usedAt ??= now;
    plan.site.renewals.add(renewal);
    if (!lease && (plan.isSingleUse || plan.kind === 'refresh')) plan.site.notify('uncoordinated');
    return { id: request.id, do: 'send', changed: withSuccessors(request, plan.successors), follow: followOf(plan) };
  }

  private follow(id: string, sent: Sent, now: number): void {
    const { renewal, lease } = sent;
    const { site, key } = renewal.plan;
    const outcome = sent.isEnded ? undefined : renewal.outcome(now);
    const isLongPoll =
      !isGuarded(renewal.plan) && renewal.answeredAt === undefined && now - renewal.sentAt >= turnOf(renewal.plan);
    if (outcome) {
      const successor = renewal.unstoredSuccessor();
      if (successor) storeRenewal(this.sites.touch(site.site), renewal, key, successor);
      sent.isEnded = true;
      this.leaveLease(sent, outcome);
    } else if (isOut(sent) && isLongPoll) {
      sent.isPassed = true;
      this.leaveLease(sent, 'kept');
    } else if (lease && this.server.isSynced && now - lease.askedAt >= EXTEND_MS) {
      this.outbox.request(lease, now);
    }
    if (!sent.isEnded || !renewal.isOver(now)) return;
    this.sent.delete(id);
    site.renewals.delete(renewal);
  }

  /** A lease ends with its last request. `spent` outranks `unknown`, which outranks `kept`. */
  private leaveLease(sent: Sent, outcome: LeaseOutcome): void {
    const { lease } = sent;
    sent.lease = undefined;
    if (!lease) return;
    lease.result = lease.result === 'spent' || outcome === 'kept' ? (lease.result ?? outcome) : outcome;
    if (![...this.sent.values()].some((other) => other.lease === lease)) this.outbox.end(lease, lease.result);
  }

  private dropLease(waiting: Waiting): void {
    if (waiting.lease) this.outbox.end(waiting.lease, 'kept');
    waiting.lease = undefined;
  }

  private stopWaiting(waiting: Waiting): void {
    this.dropLease(waiting);
    this.waiting.delete(waiting.request.id);
  }
}
