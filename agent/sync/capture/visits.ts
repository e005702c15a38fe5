import { siteOfUrl } from '../../../shared/model/site.ts';
import type { PageReport, ResponseReport } from '../../chrome/watcher-script.ts';
import type { Exchange } from '../replica/evidence/burst.ts';
import { headerValues } from './exchange.ts';
import { asksToLogIn, type Landing } from './landing.ts';

/** A page that shows no login form for this long counts as an ordinary one. */
const SETTLE_MS = 1500;
/** How long after its load, or after a refused request, a page may still be sending the user to a login by itself. */
const REACTION_MS = 4000;
const MAX_URLS = 12;

interface Visit extends Landing {
  /** The first request. */
  exchange: Exchange;
  requestId: string;
  /** It began with a form or a logout, so where it ends says nothing about an earlier sign-in. */
  isAction: boolean;
  /** Until then, a login form or a navigation is the page's own doing and not the user's. */
  reactsUntil: number;
  timer?: NodeJS.Timeout;
}

/** Follows each tab's visits through their redirects, and reports where they end (H6). */
export class Visits {
  private readonly byFrame = new Map<string, Visit>();

  constructor(private readonly onLanding: (landing: Landing, first: Exchange) => void) {}

  onResponse(report: ResponseReport, exchange: Exchange): void {
    const { frame, url, status, requestId, initiator, method } = report;
    if (!frame.endsWith(':0') || frame.startsWith('-')) return;
    const known = this.byFrame.get(frame);
    if (!report.isNavigation) {
      if (known && exchange.afterLogout) known.isAction = true;
      const isOwn =
        known &&
        (headerValues(report.requestHeaders, 'authorization').length > 0 ||
          siteOfUrl(url) === siteOfUrl(known.urls.at(-1) ?? ''));
      if (isOwn && status === 401 && exchange.login === 'no')
        Object.assign(known, { wasRefused: true, reactsUntil: Date.now() + REACTION_MS });
      return;
    }
    clearTimeout(known?.timer);
    const isByScript = !!initiator && !!known && known.form === 'none' && Date.now() < known.reactsUntil;
    const earlier =
      known && (known.requestId === requestId || isByScript) && known.urls.length < MAX_URLS ? known : undefined;
    this.byFrame.set(frame, {
      urls: [...(earlier?.urls ?? []), url],
      status,
      form: 'none',
      wasRefused: false,
      exchange: earlier?.exchange ?? exchange,
      requestId,
      // A script's form, as in a SAML redirect, is still part of the visit.
      isAction: !!earlier?.isAction || exchange.afterLogout || (method !== 'GET' && !earlier),
      reactsUntil: Date.now() + REACTION_MS,
    });
  }

  onPageReport({ frame, message }: PageReport): void {
    const visit = this.byFrame.get(frame);
    if (!visit) return;
    if (message.is === 'closed') this.end(frame);
    if (message.is === 'touched') visit.reactsUntil = 0;
    if (message.is === 'typing') visit.isAction = true;
    if (message.is !== 'shows') return;
    clearTimeout(visit.timer);
    visit.form = message.form;
    if (visit.isAction) return;
    if (!asksToLogIn(visit))
      visit.timer = setTimeout(() => visit.isAction || this.onLanding(visit, visit.exchange), SETTLE_MS).unref();
    else if (message.isFirst || Date.now() < visit.reactsUntil) this.onLanding(visit, visit.exchange);
  }

  stop(): void {
    for (const frame of [...this.byFrame.keys()]) this.end(frame);
  }

  private end(frame: string): void {
    clearTimeout(this.byFrame.get(frame)?.timer);
    this.byFrame.delete(frame);
  }
}
