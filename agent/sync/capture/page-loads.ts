import type { LocalStorageEntry } from '../../../shared/model/item.ts';
import type { PageReport, ResponseReport } from '../../chrome/watcher-script.ts';
import type { Exchange } from '../replica/evidence/burst.ts';
import { shows } from '../replica/evidence/credential-history.ts';

/** A page that has said nothing of its load by then is not taken to be loading any more. */
const LOAD_MS = 15_000;
/** A removal can be heard of this much later than it was made, if only Chrome's folder tells of it. */
const LATE_MS = 1500;
const MAX_REQUESTS = 32;
const MAX_STORES = 64;

interface Load {
  origin: string;
  startedAt: number;
  /** The names in its local storage at moments when nobody had touched it. */
  untouched: { names: string[]; at: number }[];
  successes: Exchange[];
}

const originOf = (url: string) => `${new URL(url).origin}/`;

/** What the latest pages did while they loaded, and which of them wrote to storage. It is the evidence for M15. */
export class PageLoads {
  private readonly byFrame = new Map<string, Load>();
  private storedElsewhere: { origin: string; name: string; since: number; at: number }[] = [];

  onResponse({ frame, url, isNavigation, startedAt }: ResponseReport, exchange: Exchange): void {
    for (const [each, load] of this.byFrame) if (startedAt - load.startedAt > 2 * LOAD_MS) this.byFrame.delete(each);
    const load = this.byFrame.get(frame);
    if (isNavigation && frame.endsWith(':0'))
      this.byFrame.set(frame, { origin: originOf(url), startedAt, untouched: [], successes: [] });
    else if (load && exchange.succeeded) load.successes = [...load.successes.slice(1 - MAX_REQUESTS), exchange];
  }

  onPageReport({ frame, url, message }: PageReport): void {
    if (message.is === 'loaded') this.byFrame.get(frame)?.untouched.push(message);
    if (message.is !== 'stored-elsewhere') return;
    this.storedElsewhere = [
      ...this.storedElsewhere.slice(1 - MAX_STORES),
      { ...message, origin: originOf(url), at: Date.now() },
    ];
  }

  /** Whether another page than the one that removed an entry has stored it again. */
  wasStoredByAnother({ storageKey, name }: LocalStorageEntry, removedAt: number): boolean {
    return this.storedElsewhere.some(
      (store) => store.origin === storageKey && store.name === name && store.since < removedAt && store.at >= removedAt,
    );
  }

  /**
   * `used`: a page removed this entry by itself while loading, and has since presented its token with success.
   * `possible`: that may yet turn out so.
   */
  hidingOf(
    entry: LocalStorageEntry,
    removedAt: number,
    wasWrittenSince: (time: number) => boolean,
  ): 'used' | 'possible' | 'no' {
    const loads = [...this.byFrame.values()].filter(
      ({ origin, startedAt }) => origin === entry.storageKey && startedAt < removedAt && !wasWrittenSince(startedAt),
    );
    const findings = loads.map(({ startedAt, untouched, successes }) => {
      const lacking = untouched.find(({ names, at }) => at >= removedAt - LATE_MS && !names.includes(entry.name));
      const [loaded] = untouched;
      const wasLoading = lacking || (!loaded && removedAt - startedAt < LOAD_MS && Date.now() - removedAt > LATE_MS);
      const goneAt = Math.min(removedAt, lacking?.at ?? removedAt);
      const uses = successes.filter((exchange) => shows(exchange, entry));
      // An error can come with status 200. If one may have caused the removal, only a later request counts.
      const followsAnswer = !!loaded && lacking !== loaded && uses.some(({ answeredAt }) => answeredAt < goneAt);
      const isUsed = uses.some((use) => (followsAnswer ? use.startedAt : use.answeredAt) >= goneAt);
      if (wasLoading && isUsed) return 'used';
      const mayHaveBeenLoading =
        lacking || (loaded ? Date.now() - loaded.at < LATE_MS + 100 && isUsed : removedAt - startedAt < LOAD_MS);
      return mayHaveBeenLoading ? 'possible' : 'no';
    });
    return findings.includes('used') ? 'used' : findings.includes('possible') ? 'possible' : 'no';
  }
}
