import { setTimeout as sleep } from 'node:timers/promises';
import type { CDPSession } from 'puppeteer-core';
import { groupBy } from '../../../shared/model/group.ts';
import type { Cookie, LocalStorageEntry } from '../../../shared/model/item.ts';
import { type DatabaseRecord, isRecordMark } from '../../../shared/model/record.ts';
import type { Chrome } from '../../chrome/chrome.ts';
import { expired, lookUpCookies, writeCookies } from '../../chrome/cookie-jar.ts';
import { log } from '../../util/log.ts';
import type { Capture } from '../capture/capture.ts';
import type { StorageArea } from '../capture/storage-area.ts';
import type { ChromeWriter } from '../local-profile.ts';
import type { Order } from '../replica/orders.ts';
import type { HoldRule } from '../replica/renewals/hold-rules.ts';
import type { RequestVerdict } from '../replica/renewals/request.ts';
import type { Replica } from '../replica/replica.ts';
import type { Withdrawal } from '../replica/withdrawal.ts';

/** A write ends with its event. After this long without one, Chrome has refused it or held it already. */
const ECHO_MS = 250;
const RETRY_MS = 1000;

type OrderOf<T> = Order & { item: T };
type Outcome = 'held' | 'refused' | 'failed';

function byStorageKey<T extends LocalStorageEntry | DatabaseRecord>(
  orders: Order[],
  kind: T['kind'],
): Map<string, OrderOf<T>[]> {
  const ofKind = orders.filter((order): order is OrderOf<T> => order.item.kind === kind);
  return groupBy(ofKind, ({ item }) => item.storageKey);
}

/** False if the origin is out of space. */
async function writeEntry(
  session: CDPSession,
  { storageId }: StorageArea,
  { item, remove }: OrderOf<LocalStorageEntry>,
): Promise<boolean> {
  // No time-out: a stuck page would carry the write out later, when it could pass for the site's own.
  const reply = remove
    ? session.send('DOMStorage.removeDOMStorageItem', { storageId, key: item.name }, { timeout: 0 })
    : session.send('DOMStorage.setDOMStorageItem', { storageId, key: item.name, value: item.value }, { timeout: 0 });
  return reply.then(
    () => true,
    (error) => (/quota/i.test(String(error)) ? false : Promise.reject(error)),
  );
}

/** Carries the replica's orders out in a running Chrome. */
export class Applier implements ChromeWriter {
  private isStopped = false;

  constructor(
    private readonly chrome: Chrome,
    private readonly capture: Capture,
    private readonly replica: Replica,
    private readonly onSettled: () => void,
  ) {}

  /** Cookies go first: a page that hears of a new token may use the session at once. */
  async write(site: string, orders: Order[]): Promise<void> {
    const cookies = orders.filter((order): order is OrderOf<Cookie> => order.item.kind === 'cookie');
    const written = writeCookies(
      this.chrome.cdp,
      cookies.map(({ item, remove }) => (remove ? expired(item) : item)),
    );
    if (cookies.length > 0) {
      this.guard(
        site,
        cookies,
        written.then(() => this.confirmCookies(site, cookies)),
      );
      await written.catch(() => {});
    }

    for (const [storageKey, entries] of byStorageKey<LocalStorageEntry>(orders, 'entry')) {
      this.guard(site, entries, this.writeEntries(site, storageKey, entries));
    }
    for (const [storageKey, records] of byStorageKey<DatabaseRecord>(orders, 'record')) {
      this.guard(site, records, this.writeRecords(site, storageKey, records));
    }
  }

  setHoldRules(rules: ReadonlyMap<string, HoldRule | undefined>): void {
    this.capture.holder
      .setRules(rules)
      .catch((error) => this.isStopped || log('Could not say which requests to hold.', error));
  }

  release(verdict: RequestVerdict): void {
    this.capture.holder.release(verdict).catch((error) => this.isStopped || log('Could not release a request.', error));
  }

  async withdraw({ cookies, storageKeys }: Withdrawal): Promise<void> {
    await writeCookies(this.chrome.cdp, cookies.map(expired));
    const storageTypes = 'local_storage,indexeddb,file_systems';
    for (const storageKey of storageKeys)
      await this.capture.watcher.session.send('Storage.clearDataForStorageKey', { storageKey, storageTypes });
  }

  stop(): void {
    this.isStopped = true;
  }

  private async confirmCookies(site: string, orders: OrderOf<Cookie>[]): Promise<void> {
    const silent = await this.withoutEcho(site, orders);
    if (silent.length === 0) return;
    const held = await lookUpCookies(
      this.chrome.cdp,
      this.capture.watcher.session,
      silent.map(({ item }) => item),
    );
    await this.capture.watcher.catchUp();
    await this.capture.collector.drained(site);
    this.settle(site, silent, ({ key, item }) => (held.get(key)?.value === item.value ? 'held' : 'refused'));
  }

  private async writeEntries(site: string, storageKey: string, orders: OrderOf<LocalStorageEntry>[]): Promise<void> {
    const area = this.capture.storage.area(storageKey);
    if (!area) return this.settle(site, orders, () => 'refused');
    await area.reach(async (session, isStandIn) => {
      // The site may have written the same while a page was being found.
      const removalsFirst = orders
        .filter((order) => this.replica.awaits(site, order))
        .sort((a, b) => Number(b.remove) - Number(a.remove));
      const stored = await Promise.all(removalsFirst.map((order) => writeEntry(session, area, order)));
      for (const [at, order] of removalsFirst.entries()) {
        if (!stored[at]) this.settle(site, [order], () => 'refused');
        // Nobody listens to the stand-in, so its reply serves as the echo.
        else if (isStandIn && this.replica.awaits(site, order))
          area.believe(order.item.name, order.remove ? null : order.item.value);
      }
    });
    const silent = await this.withoutEcho(site, orders);
    if (silent.length === 0) return;
    await area.read();
    await this.capture.collector.drained(site);
    // An entry that is still awaited was taken away again at once, which the next write will show.
    this.settle(site, silent, ({ remove }) => (remove ? 'held' : 'failed'));
  }

  private async writeRecords(site: string, storageKey: string, orders: OrderOf<DatabaseRecord>[]): Promise<void> {
    const area = this.capture.records.area(storageKey);
    const records = orders.filter(({ item }) => !isRecordMark(item));
    const outcomes = area && records.length > 0 ? await area.write(records) : [];
    await this.capture.collector.drained(site);
    for (const order of orders) {
      const outcome = isRecordMark(order.item) ? 'held' : (outcomes[records.indexOf(order)] ?? 'refused');
      if (outcome !== 'failed') this.settle(site, [order], () => outcome);
    }
    if (outcomes.includes('failed')) throw new Error('A database is busy.');
  }

  private async withoutEcho<T extends Order>(site: string, orders: T[]): Promise<T[]> {
    await sleep(ECHO_MS, undefined, { ref: false });
    const silent = orders.filter((order) => this.replica.awaits(site, order));
    // The events of a large write take a while, so the wait goes on for as long as some come.
    return silent.length > 0 && silent.length < orders.length ? this.withoutEcho(site, silent) : silent;
  }

  private guard(site: string, orders: Order[], work: Promise<void>): void {
    work.catch(async (error) => {
      if (this.isStopped) return;
      log('Could not write into Chrome, and will try again.', error);
      await sleep(RETRY_MS, undefined, { ref: false });
      this.settle(site, orders, () => 'failed');
    });
  }

  private settle(site: string, orders: Order[], outcomeOf: (order: Order) => Outcome): void {
    if (this.isStopped) return;
    for (const order of orders) this.replica.settle(site, [order], outcomeOf(order));
    this.onSettled();
  }
}
