import { setTimeout as sleep } from 'node:timers/promises';
import { type Item, isCookieKey, keyOf } from '../../../shared/model/item.ts';
import { siteOfHost } from '../../../shared/model/site.ts';
import type { Chrome } from '../../chrome/chrome.ts';
import { fromExtension, lookUpCookies, readCookies } from '../../chrome/cookie-jar.ts';
import type { HoldReport } from '../../chrome/hold-script.ts';
import { type Page, Pages } from '../../chrome/pages.ts';
import { RequestHolder } from '../../chrome/request-holder.ts';
import { StoragePage } from '../../chrome/storage-page.ts';
import { Watcher } from '../../chrome/watcher.ts';
import type { Report, ResponseReport } from '../../chrome/watcher-script.ts';
import { within } from '../../util/waiting.ts';
import type { Exchange } from '../replica/evidence/burst.ts';
import type { Replica } from '../replica/replica.ts';
import type { ChromeScan } from '../replica/site/differences.ts';
import { visitUnseen } from './check.ts';
import { Clearings } from './clearings.ts';
import { Collector } from './collector.ts';
import { CookieCapture } from './cookies.ts';
import { asksToLogIn } from './landing.ts';
import { LocalStorageCapture } from './local-storage.ts';
import { LoginTracker } from './login-tracker.ts';
import { PageLoads } from './page-loads.ts';
import { RecordCapture } from './records.ts';
import { Removals } from './removals.ts';
import { SignInReporter } from './sign-in-reporter.ts';
import type { AreaContext } from './storage-area.ts';
import { Visits } from './visits.ts';

/** A page that is stuck must not hold a sign-out back for longer than this. */
const READ_TIMEOUT_MS = 1000;

/** How long a held request waits for the agent to read what its page has just stored. */
const CAPTURE_MS = 200;
const [RENEWAL_MS, POLL_MS] = [3000, 20];

/** Combines everything that observes one Chrome. The replica gets nothing before `goLive`. */
export class Capture {
  readonly collector: Collector;
  readonly storage: LocalStorageCapture;
  private readonly cookies: CookieCapture;
  private readonly logins: LoginTracker;
  private readonly reporter: SignInReporter;
  private readonly visits: Visits;
  private readonly loads = new PageLoads();
  private readonly clearings: Clearings;
  private readonly pages: Pages;
  private readonly storagePage: StoragePage;
  private readonly context: AreaContext;
  private opened?: { watcher: Watcher; holder: RequestHolder; records: RecordCapture };
  private phase: { is: 'scanning'; reports: Report[] } | { is: 'live' } | { is: 'closing' } = {
    is: 'scanning',
    reports: [],
  };

  constructor(
    private readonly chrome: Chrome,
    private readonly replica: Replica,
    private readonly onObserved: () => void,
  ) {
    const storagePage = new StoragePage(chrome.cdp, (origin) => pages.ofOrigin(origin).length > 0);
    const pages: Pages = new Pages(chrome.cdp, (frameId) => storagePage.owns(frameId));
    this.storagePage = storagePage;
    this.pages = pages;
    const hasPage = (site: string) => pages.ofSite(site).length > 0;
    this.clearings = new Clearings(replica, { hasPage, readCookies: () => readCookies(chrome.cdp) });
    this.collector = new Collector(
      replica,
      {
        finishTask: (...task) => this.finishTask(...task),
        lookUp: (cookies) => lookUpCookies(chrome.cdp, this.watcher.session, cookies),
        hasPage,
      },
      new Removals(replica, this.loads, (site) => pages.ofSite(site).length),
      this.clearings,
      onObserved,
    );
    this.cookies = new CookieCapture(replica, this.collector, onObserved, (...heard) => this.recordExchange(...heard));
    this.reporter = new SignInReporter(replica, this.collector, onObserved);
    this.visits = new Visits((landing, first) => void this.reporter.onLanding(landing, first.startedAt, first.cookies));
    this.logins = new LoginTracker({
      onOutcome: (saw, attempt) => this.reporter.onLoginOutcome(saw, attempt),
      onStage: (frame, page) => {
        replica.setLoginPage(frame, page);
        onObserved();
      },
      onEvidence: async (shows, hosts, since) => {
        await Promise.all(hosts.map((host) => this.collector.drained(siteOfHost(host))));
        replica.observePage(shows, hosts, since);
        onObserved();
      },
    });
    this.context = { replica, collector: this.collector, pages, storagePage };
    this.storage = new LocalStorageCapture(chrome.userDataDir, this.context);
  }

  get watcher(): Watcher {
    return this.whenOpen.watcher;
  }

  get holder(): RequestHolder {
    return this.whenOpen.holder;
  }

  get records(): RecordCapture {
    return this.whenOpen.records;
  }

  get undecided(): number {
    return this.collector.undecided + this.replica.renewals.unfinished;
  }

  async openWatcher(extensionId: string): Promise<void> {
    const watcher = await Watcher.open(this.chrome.cdp, extensionId, (report) => {
      if (this.phase.is === 'scanning') this.phase.reports.push(report);
      else if (this.phase.is === 'live') this.hear(report);
    });
    const records = new RecordCapture(watcher.session, this.context, ({ site }) => {
      this.replica.retryRecords(site);
      this.onObserved();
    });
    const holder = await RequestHolder.open(this.chrome.cdp, watcher.session);
    this.opened = { watcher, holder, records };
    await holder.setRules(this.replica.takeHoldRules('all'));
  }

  /** The cookie jar, except for cookies that have changed since the watcher opened: their events are newer. */
  async scanCookies(): Promise<ChromeScan> {
    const jar = await readCookies(this.chrome.cdp);
    await this.watcher.catchUp();
    const reports = this.phase.is === 'scanning' ? this.phase.reports : [];
    const heard = reports.flatMap((report) => (report.type === 'cookie' && fromExtension(report.change.cookie)) || []);
    const changed = new Set(heard.map(keyOf));
    return {
      items: jar.filter((cookie) => !changed.has(keyOf(cookie))),
      covers: (key) => isCookieKey(key) && !changed.has(key),
    };
  }

  async goLive(): Promise<void> {
    const reports = this.phase.is === 'scanning' ? this.phase.reports : [];
    this.phase = { is: 'live' };
    for (const report of reports) this.dispatch(report);
    this.storage.goLive();
    this.records.goLive();
    const onMoved = (page: Page) => this.records.follow(page);
    await this.pages.start((page) => this.storage.listenTo(page) ?? onMoved(page), onMoved);
  }

  /** Returns once the replica has every write that Chrome has reported or flushed. */
  async settle(): Promise<void> {
    // The site may have used up the old token already, and the new one is in the answer alone.
    const deadline = Date.now() + RENEWAL_MS;
    while (this.replica.renewals.unfinished > 0 && Date.now() < deadline) await sleep(POLL_MS);
    await Promise.all([this.watcher.catchUp(), within(READ_TIMEOUT_MS, this.storage.resolveMismatches())]);
    await within(READ_TIMEOUT_MS, this.records.settled());
    await this.collector.drained();
  }

  /** The same for one site's IndexedDB records. */
  async settleRecords(site: string): Promise<void> {
    const settled = this.watcher
      .catchUp()
      .then(() => this.records.settled(site))
      .then(() => this.collector.drained(site));
    await within(READ_TIMEOUT_MS, settled);
  }

  /** `amp-profile check` (H6). */
  async check(url: string): Promise<{ isLoginPage: boolean; status: number }> {
    const since = Date.now();
    const landing = await visitUnseen(this.chrome.cdp, url, (targetId) => this.holder.attach(targetId));
    await this.settle();
    await this.reporter.onLanding(landing, since);
    return { isLoginPage: asksToLogIn(landing), status: landing.status };
  }

  beginClosing(): void {
    this.phase = { is: 'closing' };
    this.logins.stop();
    this.visits.stop();
    this.replica.renewals.abandon();
    this.storage.beginClosing();
    this.opened?.records.stop();
    this.storagePage.close();
  }

  /** Call when Chrome has ended. */
  async close(): Promise<void> {
    this.storage.close();
    await this.collector.drained();
  }

  private get whenOpen() {
    if (!this.opened) throw new Error('The watcher is not open yet.');
    return this.opened;
  }

  private hear(report: Report): void {
    // Frames in their parent's process have no CDP target, so start tracking IndexedDB at their navigation's response.
    if (report.type === 'response' && report.isNavigation) this.records.area(`${new URL(report.url).origin}/`);
    // A page that stores its token and navigates at once sends no event, and the files lag by a second. Read it now.
    const left = report.type === 'response' && report.isNavigation && this.storage.area(`${report.initiator}/`);
    if (left && this.replica.isAtSignIn(left.site)) left.read();
    this.dispatch(report);
  }

  private dispatch(report: Report): void {
    if (report.type === 'page') {
      this.logins.onPageReport(report);
      this.loads.onPageReport(report);
      this.visits.onPageReport(report);
      this.reporter.onPageReport(report);
    } else if (report.type === 'held' || report.type === 'expired' || report.type === 'answered') {
      this.onHoldReport(report);
    } else {
      this.cookies.hear(report);
    }
  }

  private recordExchange(report: ResponseReport, exchange: Exchange): void {
    if (exchange.logout) this.clearings.noteLogout();
    this.logins.onResponse(report, exchange);
    this.loads.onResponse(report, exchange);
    this.visits.onResponse(report, exchange);
  }

  private onHoldReport(report: HoldReport): void {
    const { renewals } = this.replica;
    if (report.type === 'held') {
      const { id, pageUrl } = report.request;
      if (renewals.hold(report.request)) {
        within(
          CAPTURE_MS,
          this.waitForWritesOf(pageUrl).catch(() => {}),
        ).then(() => {
          renewals.markCaptured(id);
          this.onObserved();
        });
      }
    } else if (report.type === 'expired') {
      renewals.expired(report.id);
    } else {
      const site = renewals.answered(report.id, report.answer);
      // Chrome may have ended, and then there are no more cookies to wait for.
      const heard = this.watcher.catchUp().catch(() => {});
      heard.then(async () => {
        if (site) await this.collector.drained(site);
        renewals.markCookiesSeen(report.id);
        this.onObserved();
      });
    }
    this.onObserved();
  }

  /** Returns once the replica has what a page has stored so far. */
  private async waitForWritesOf(pageUrl: string): Promise<void> {
    const { origin, hostname } = new URL(pageUrl);
    await Promise.all(this.pages.ofOrigin(origin).map((page) => page.answers()));
    await this.settleRecords(siteOfHost(hostname));
  }

  private async finishTask(site: string, removed: Item[], mayBeRunning: boolean): Promise<void> {
    // Storage events trail their task, so only a read shows for certain that a removed token has no successor.
    const reads = removed.flatMap(
      (item) => (item.kind === 'entry' && this.storage.area(item.storageKey)?.read()) || [],
    );
    const answers = mayBeRunning ? this.pages.ofSite(site).map((page) => page.answers()) : [];
    const ended = within(READ_TIMEOUT_MS, Promise.all([...reads, ...answers])).then(() => true);
    // A task that ends before this round trip does has no cookie left to report.
    const hasEnded = removed.length === 0 && (await this.watcher.catchUp().then(() => Promise.race([ended, false])));
    if (!hasEnded) await ended.then(() => this.watcher.catchUp());
  }
}
