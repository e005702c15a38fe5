import { setTimeout as sleep } from 'node:timers/promises';
import type { CDPSession } from 'puppeteer-core';
import { groupBy } from '../../../shared/model/group.ts';
import type { Cookie, LocalStorageEntry } from '../../../shared/model/item.ts';
import { type DatabaseRecord, isRecordMark } from '../../../shared/model/record.ts';
import type { Chrome } from '../../chrome/chrome.ts';
import { expired, lookUpCookies, writeCookies } from '../../chrome/cookie-jar.ts';
import type { HoldRule, RequestDecision } from '../../chrome/held-request.ts';
import { log } from '../../util/log.ts';
import type { Capture } from '../capture/capture.ts';
import type { StorageArea } from '../capture/storage-area.ts';
import type { HostRemoval } from '../replica/host-removal.ts';
import type { Replica } from '../replica/replica.ts';
import type { ChromeWrite } from '../replica/site/key-states.ts';
import type { ChromeWriter } from './chrome-writer.ts';

/** A write ends with its event. After this long without one, Chrome has refused it or held it already. */
const ECHO_MS = 250;
const RETRY_MS = 1000;

type ChromeWriteOf<T> = ChromeWrite & { item: T };
type Outcome = 'held' | 'refused' | 'failed';

function byStorageKey<T extends LocalStorageEntry | DatabaseRecord>(
  chromeWrites: ChromeWrite[],
  kind: T['kind'],
): Map<string, ChromeWriteOf<T>[]> {
  const ofKind = chromeWrites.filter((chromeWrite): chromeWrite is ChromeWriteOf<T> => chromeWrite.item.kind === kind);
  return groupBy(ofKind, ({ item }) => item.storageKey);
}

/** False if the origin is out of space. */
async function writeEntry(
  session: CDPSession,
  { storageId }: StorageArea,
  { item, remove }: ChromeWriteOf<LocalStorageEntry>,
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

/** Writes the server's values into a running Chrome. */
export class Applier implements ChromeWriter {
  private isStopped = false;

  constructor(
    private readonly chrome: Chrome,
    private readonly capture: Capture,
    private readonly replica: Replica,
    private readonly onSettled: () => void,
  ) {}

  /** Cookies go first: a page that hears of a new token may use the session at once. */
  async write(site: string, chromeWrites: ChromeWrite[]): Promise<void> {
    const cookies = chromeWrites.filter(
      (chromeWrite): chromeWrite is ChromeWriteOf<Cookie> => chromeWrite.item.kind === 'cookie',
    );
    const written = writeCookies(
      this.chrome.cdp,
      cookies.map(({ item, remove }) => (remove ? expired(item) : item)),
    );
    if (cookies.length > 0) {
      this.retryOnFailure(
        site,
        cookies,
        written.then(() => this.confirmCookies(site, cookies)),
      );
      await written.catch(() => {});
    }

    for (const [storageKey, entries] of byStorageKey<LocalStorageEntry>(chromeWrites, 'entry')) {
      this.retryOnFailure(site, entries, this.writeEntries(site, storageKey, entries));
    }
    for (const [storageKey, records] of byStorageKey<DatabaseRecord>(chromeWrites, 'record')) {
      this.retryOnFailure(site, records, this.writeRecords(site, storageKey, records));
    }
  }

  setHoldRules(rules: ReadonlyMap<string, HoldRule | undefined>): void {
    this.capture.holder
      .setRules(rules)
      .catch((error) => this.isStopped || log('Could not say which requests to hold.', error));
  }

  release(decision: RequestDecision): void {
    this.capture.holder
      .release(decision)
      .catch((error) => this.isStopped || log('Could not release a request.', error));
  }

  async removeHosts({ cookies, storageKeys }: HostRemoval): Promise<void> {
    await writeCookies(this.chrome.cdp, cookies.map(expired));
    const storageTypes = 'local_storage,indexeddb,file_systems';
    for (const storageKey of storageKeys)
      await this.capture.watcher.session.send('Storage.clearDataForStorageKey', { storageKey, storageTypes });
  }

  stop(): void {
    this.isStopped = true;
  }

  private async confirmCookies(site: string, chromeWrites: ChromeWriteOf<Cookie>[]): Promise<void> {
    const silent = await this.withoutEcho(site, chromeWrites);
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

  private async writeEntries(
    site: string,
    storageKey: string,
    chromeWrites: ChromeWriteOf<LocalStorageEntry>[],
  ): Promise<void> {
    const area = this.capture.storage.area(storageKey);
    if (!area) return this.settle(site, chromeWrites, () => 'refused');
    await area.withSession(async (session, isStoragePage) => {
      // The site may have written the same while a page was being found.
      const removalsFirst = chromeWrites
        .filter((chromeWrite) => this.replica.awaits(site, chromeWrite))
        .sort((a, b) => Number(b.remove) - Number(a.remove));
      const stored = await Promise.all(removalsFirst.map((chromeWrite) => writeEntry(session, area, chromeWrite)));
      for (const [at, chromeWrite] of removalsFirst.entries()) {
        if (!stored[at]) this.settle(site, [chromeWrite], () => 'refused');
        // The hidden storage page sends no events, so its reply confirms the write.
        else if (isStoragePage && this.replica.awaits(site, chromeWrite))
          area.reportValue(chromeWrite.item.name, chromeWrite.remove ? null : chromeWrite.item.value);
      }
    });
    const silent = await this.withoutEcho(site, chromeWrites);
    if (silent.length === 0) return;
    await area.read();
    await this.capture.collector.drained(site);
    // If a write is still unconfirmed, the page removed the entry at once. Retrying the write will show that.
    this.settle(site, silent, ({ remove }) => (remove ? 'held' : 'failed'));
  }

  private async writeRecords(
    site: string,
    storageKey: string,
    chromeWrites: ChromeWriteOf<DatabaseRecord>[],
  ): Promise<void> {
    const area = this.capture.records.area(storageKey);
    const records = chromeWrites.filter(({ item }) => !isRecordMark(item));
    const outcomes = area && records.length > 0 ? await area.write(records) : [];
    await this.capture.collector.drained(site);
    for (const chromeWrite of chromeWrites) {
      const outcome = isRecordMark(chromeWrite.item) ? 'held' : (outcomes[records.indexOf(chromeWrite)] ?? 'refused');
      if (outcome !== 'failed') this.settle(site, [chromeWrite], () => outcome);
    }
    if (outcomes.includes('failed')) throw new Error('A database is busy.');
  }

  private async withoutEcho<T extends ChromeWrite>(site: string, chromeWrites: T[]): Promise<T[]> {
    await sleep(ECHO_MS, undefined, { ref: false });
    const silent = chromeWrites.filter((chromeWrite) => this.replica.awaits(site, chromeWrite));
    // The events of a large write take a while, so the wait goes on for as long as some come.
    return silent.length > 0 && silent.length < chromeWrites.length ? this.withoutEcho(site, silent) : silent;
  }

  private retryOnFailure(site: string, chromeWrites: ChromeWrite[], work: Promise<void>): void {
    work.catch(async (error) => {
      if (this.isStopped) return;
      log('Could not write into Chrome, and will try again.', error);
      await sleep(RETRY_MS, undefined, { ref: false });
      this.settle(site, chromeWrites, () => 'failed');
    });
  }

  private settle(site: string, chromeWrites: ChromeWrite[], outcomeOf: (chromeWrite: ChromeWrite) => Outcome): void {
    if (this.isStopped) return;
    for (const chromeWrite of chromeWrites) this.replica.settle(site, [chromeWrite], outcomeOf(chromeWrite));
    this.onSettled();
  }
}
