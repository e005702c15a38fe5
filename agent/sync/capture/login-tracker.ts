import { setTimeout as sleep } from 'node:timers/promises';
import { hostOfUrl, siteOfUrl } from '../../../shared/model/site.ts';
import type { PageReport, ResponseReport } from '../../chrome/watcher-script.ts';
import type { Exchange, LoginPage } from '../replica/evidence/burst.ts';
import type { LoginEvidence } from '../replica/site/observe.ts';

/** How long each stage lasts with no further news. A form stays for as long as its page shows it. */
const STAGE_MS = { loading: 5000, loaded: 2000, asking: undefined, filling: 120_000, submitted: 10_000 };
const MAX_HOSTS = 8;
/** A form that is still there this long after the answer to its request has not logged in, or not yet. */
const UNANSWERED_MS = 500;
/** A popup that closes this soon after its login has handed the result to its opener, which gets this long to store it. */
const [POPUP_MS, OPENER_MS] = [3000, 500];

/** What has been sent from a frame that may turn out to be a login. */
export interface Attempt {
  evidence: Exclude<LoginEvidence, 'form'>;
  hosts: string[];
  since: number;
  hasFailed: boolean;
  /** The address of the form, and that of the last page to which it led. */
  formUrl?: string;
  endUrl?: string;
}

interface Flow extends LoginPage {
  attempt?: Attempt;
  /** The document with the form, until the frame is on its way to the next one. */
  formIn?: { document: string; url: string };
  timer?: NodeJS.Timeout;
}

export interface LoginListener {
  onStage(frame: string, page: LoginPage | undefined): void;
  /** Resolves once the replica has it. */
  onEvidence(shows: LoginEvidence, hosts: string[], since: number): Promise<void>;
  /** H6: an attempt has turned out to be a login or not. */
  onOutcome(saw: 'login' | 'failed-login', attempt: Attempt): void;
}

const withHosts = (hosts: string[], ...urls: (string | undefined)[]) =>
  [...new Set([...hosts, ...urls.flatMap((url) => hostOfUrl(url ?? '') ?? [])])].slice(-MAX_HOSTS);

/**
 * Recognises logins by what pages show, whatever their addresses and field names (M14): a form asks for a secret,
 * the secret is filled in, a request goes out, and then the frame no longer asks.
 */
export class LoginTracker {
  private readonly flows = new Map<string, Flow>();
  private lastLogin?: { frame: string; at: number; otherHosts: string[]; since: number };

  constructor(private readonly listener: LoginListener) {}

  onResponse(report: ResponseReport, exchange: Exchange): void {
    const { frame, url, method, initiator, startedAt } = report;
    const known = this.flows.get(frame);
    const isFilled = known?.stage === 'filling' || known?.stage === 'submitted';
    const formUrl = known?.formIn?.url;
    const attemptAs = (evidence: Attempt['evidence'], earlier?: Attempt): Attempt => ({
      evidence: earlier?.evidence ?? evidence,
      since: earlier?.since ?? startedAt,
      formUrl: earlier?.formUrl ?? formUrl,
      endUrl: report.isNavigation ? url : earlier?.endUrl,
      hosts: withHosts(earlier?.hosts ?? [], evidence === 'login' ? formUrl : undefined, url),
      hasFailed: !exchange.succeeded || exchange.afterLogout,
    });

    if (!report.isNavigation) {
      const isToTheSite = siteOfUrl(url) === siteOfUrl(formUrl ?? '') || exchange.login !== 'no';
      if (!known?.formIn || !isFilled || method === 'GET' || !isToTheSite) return;
      // A request after the one that failed may be a mere report of the failure.
      const earlier = known.attempt;
      const attempt = { ...attemptAs('login', earlier), ...(earlier?.hasFailed && { hasFailed: true }) };
      this.enter(frame, { ...known, stage: 'submitted', hosts: withHosts(known.hosts, url), attempt });
      const isPending = () => this.flows.get(frame)?.attempt === attempt;
      setTimeout(() => isPending() && this.listener.onOutcome('failed-login', attempt), UNANSWERED_MS).unref();
      return;
    }

    const continues = known && known.stage !== 'loaded';
    const flow = {
      hosts: withHosts(continues ? known.hosts : [], initiator, url),
      since: continues ? known.since : startedAt,
    };
    // A link out of a filled form is no attempt. A form that is sent by GET has a query.
    const isSent = known?.stage === 'submitted' || (isFilled && (method !== 'GET' || exchange.login !== 'no'));
    const earlier = known?.formIn && method !== 'GET' ? undefined : known?.attempt;
    if (isSent) {
      const attempt = attemptAs('login', earlier);
      this.enter(frame, {
        ...flow,
        stage: 'submitted',
        attempt: { ...attempt, hasFailed: attempt.hasFailed || !!earlier?.hasFailed },
      });
    } else {
      const mayBeLogin = exchange.login === 'likely' || exchange.login === 'confirmed';
      const attempt = mayBeLogin || earlier ? attemptAs('likely-login', earlier) : undefined;
      this.enter(frame, { ...flow, stage: 'loading', attempt });
    }
  }

  onPageReport({ frame, document, url, message }: PageReport): void {
    if (message.is === 'closed') return void this.onClosed(frame);
    const known = this.flows.get(frame);
    const flow = {
      hosts: withHosts(known?.hosts ?? [], url),
      since: known?.since ?? Date.now(),
      formIn: { document, url },
    };
    if (message.is === 'typing') {
      const isSent = known?.stage === 'submitted' && !known.attempt?.hasFailed;
      if (!isSent) this.enter(frame, { ...flow, stage: 'filling' });
    } else if (message.is === 'form') {
      // After a secret was sent, a form is the next step or a second try, and its cookies may be half a login.
      const wasSent = known?.stage === 'submitted';
      this.enter(frame, { ...flow, stage: wasSent ? 'filling' : 'asking' });
      if (known?.attempt) this.listener.onOutcome('failed-login', known.attempt);
      if (!wasSent) void this.listener.onEvidence('form', withHosts([], url), flow.since);
    } else if (known && (message.is === 'no-form' || (message.is === 'gone' && known.formIn?.document === document))) {
      void this.conclude(frame, known);
    }
  }

  stop(): void {
    for (const frame of [...this.flows.keys()]) this.enter(frame, undefined);
  }

  /** A popup often ends its login by `postMessage`, with no page of its own. */
  private async onClosed(frame: string): Promise<void> {
    const flow = this.flows.get(frame);
    if (flow) await this.conclude(frame, flow);
    const login = this.lastLogin;
    if (login?.frame !== frame || Date.now() - login.at > POPUP_MS) return;
    await sleep(OPENER_MS, undefined, { ref: false });
    const { otherHosts: hosts, since } = login;
    await this.listener.onEvidence('likely-login', hosts, since);
    this.listener.onOutcome('login', { evidence: 'likely-login', hosts, since, hasFailed: false });
  }

  private async conclude(frame: string, flow: Flow): Promise<void> {
    const { attempt, hosts, since, stage } = flow;
    flow.attempt = undefined;
    // The frame's cookies stay protected until the login has them.
    if (attempt?.evidence === 'login' && !attempt.hasFailed) {
      const otherHosts = hosts.filter((host) => !attempt.hosts.includes(host));
      this.lastLogin = { frame, at: Date.now(), otherHosts, since: attempt.since };
    }
    if (attempt && !attempt.hasFailed) await this.listener.onEvidence(attempt.evidence, attempt.hosts, attempt.since);
    if (attempt) this.listener.onOutcome(attempt.hasFailed ? 'failed-login' : 'login', attempt);
    if (this.flows.get(frame) === flow)
      this.enter(frame, stage === 'loading' ? { stage: 'loaded', hosts, since } : undefined);
  }

  private enter(frame: string, flow: Flow | undefined): void {
    clearTimeout(this.flows.get(frame)?.timer);
    flow ? this.flows.set(frame, flow) : this.flows.delete(frame);
    this.listener.onStage(frame, flow && { stage: flow.stage, hosts: flow.hosts, since: flow.since });
    const ms = flow && STAGE_MS[flow.stage];
    if (!flow || !ms) return;
    flow.timer = setTimeout(() => {
      if (flow.formIn)
        this.enter(frame, { ...flow, stage: flow.stage === 'submitted' ? 'filling' : 'asking', attempt: undefined });
      else void this.conclude(frame, flow);
    }, ms).unref();
  }
}
