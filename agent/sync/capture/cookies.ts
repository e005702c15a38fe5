import { keyOf, siteOf } from '../../../shared/model/item.ts';
import { siteOfUrl } from '../../../shared/model/site.ts';
import { fromExtension } from '../../chrome/cookie-jar.ts';
import type { CookieReport, ResponseReport, StoredReport } from '../../chrome/watcher-script.ts';
import type { Exchange } from '../replica/evidence/burst.ts';
import type { Replica } from '../replica/replica.ts';
import type { Collector } from './collector.ts';
import { Responses } from './responses.ts';

/** Turns the watcher's reports into cookie writes, and links each to the response that caused it. */
export class CookieCapture {
  private readonly responses = new Responses();

  constructor(
    private readonly replica: Replica,
    private readonly collector: Collector,
    private readonly onObserved: () => void,
    private readonly onExchange: (report: ResponseReport, exchange: Exchange) => void,
  ) {}

  hear(report: CookieReport | ResponseReport | StoredReport): void {
    if (report.type === 'cookie') this.onCookie(report);
    else if (report.type === 'response') this.onResponse(report);
    else this.responses.markStored(report);
  }

  private onCookie({ change: { cookie: reported, cause, removed } }: CookieReport): void {
    const cookie = fromExtension(reported);
    const site = cookie && siteOf(cookie);
    // An overwrite is followed by the new value's own event.
    if (!site || (removed && cause === 'overwrite')) return;
    const key = keyOf(cookie);
    if (removed && cause !== 'explicit' && cause !== 'expired_overwrite') {
      this.collector.add(site, { key, item: null, isDropped: true });
      return;
    }
    const { response, details } = this.responses.claim(cookie, removed) ?? {};
    const item = removed ? null : { ...cookie, ...details };
    this.collector.add(site, { key, item, response, bySite: !!response, isExplicit: removed && cause === 'explicit' });
  }

  private onResponse(report: ResponseReport): void {
    const { exchange, stored } = this.responses.add(report);
    const site = siteOfUrl(report.url);
    // A page's tokens are often presented to an API on another site.
    for (const concerned of new Set([site, siteOfUrl(report.initiator ?? '')]))
      if (concerned) this.replica.note(concerned, exchange);
    this.onExchange(report, exchange);
    // A page that hides its token has just been signed out.
    if (exchange.logout) this.onObserved();
    if (!site || exchange.login !== 'confirmed') return;
    // A login need not change any cookie: some sites promote the session that the visitor already has.
    stored.then(async () => {
      await this.collector.drained(site);
      // In a cleared orb a false login would replace the real one, so the page that follows has to confirm it (M16).
      if (exchange.isNavigation && this.replica.clearedSites.includes(site)) return;
      this.replica.observePage('login', exchange.hosts.slice(0, 1), exchange.startedAt);
      this.onObserved();
    });
  }
}
