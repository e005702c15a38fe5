import { siteOfHost } from '../../../shared/model/site.ts';
import type { PageReport } from '../../chrome/watcher-script.ts';
import type { Replica } from '../replica/replica.ts';
import type { PageObservation } from '../replica/site/sign-in-evidence.ts';
import type { Collector } from './collector.ts';
import { evidenceOf, type Landing, pageOf } from './landing.ts';
import type { Attempt } from './login-tracker.ts';

/** Long enough for a login's own evidence to go first, which this then corrects. */
const TAB_TOKEN_MS = 300;

/** H6: gives the replica what pages show of sign-ins, each time after the writes that led to it. */
export class SignInReporter {
  constructor(
    private readonly replica: Replica,
    private readonly collector: Collector,
    private readonly onObserved: () => void,
  ) {}

  async onLanding(landing: Landing, since: number, cookies?: ReadonlySet<string>): Promise<void> {
    const evidence = evidenceOf(landing);
    if (evidence) await this.report({ ...evidence, since, cookies });
  }

  onLoginOutcome(saw: 'login' | 'failed-login', { evidence, hosts, since, formUrl, endUrl }: Attempt): void {
    // An address that shows both the form and the signed-in page is no login page.
    const form =
      formUrl && endUrl && pageOf(formUrl) !== pageOf(endUrl)
        ? { host: new URL(formUrl).hostname, page: pageOf(formUrl) }
        : undefined;
    // With no secret typed, only a new credential shows that a host has logged in.
    const isCertain = (host: string) => evidence === 'login' || this.replica.hasCredentialSince(host, since);
    for (const host of hosts.filter(isCertain)) void this.report({ host, saw, since, form });
  }

  onPageReport({ url, message }: PageReport): void {
    if (message.is !== 'tab-token') return;
    const host = new URL(url).hostname;
    setTimeout(() => this.report({ host, saw: 'tab-login', since: Date.now() }), TAB_TOKEN_MS).unref();
  }

  private async report(observation: PageObservation): Promise<void> {
    await this.collector.drained(siteOfHost(observation.host));
    this.replica.addEvidence(observation);
    this.onObserved();
  }
}
