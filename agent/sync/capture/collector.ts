import { setTimeout as sleep } from 'node:timers/promises';
import { isCredential, isTransientEntry } from '../../../shared/model/credential.ts';
import { type Cookie, type Item, isCookieKey } from '../../../shared/model/item.ts';
import { log } from '../../util/log.ts';
import type { Burst, Cause } from '../replica/evidence/burst.ts';
import type { Replica } from '../replica/replica.ts';
import type { Clearings } from './clearings.ts';
import type { ObservedWrite } from './observed-write.ts';
import type { Removals } from './removals.ts';

/** Sites test storage by writing and removing a key. A write that is undone within this time is never sent. */
const PASSING_MS = 100;

/** What the collector needs of Chrome. */
export interface Probes {
  /** Returns once all that the site's running script task writes has been seen. `removed` are credentials that it took away. */
  finishTask(site: string, removed: Item[], mayBeRunning: boolean): Promise<void>;
  lookUp(cookies: Cookie[]): Promise<Map<string, Cookie>>;
  hasPage(site: string): boolean;
}

interface SiteEvents {
  waiting: ObservedWrite[];
  latest: Map<string, Item | null>;
  drained: Promise<void>;
}

const CLEAR: Cause = { by: 'clear' };

/**
 * Groups one site's events into bursts. All cookies between a response's first and last belong to it; storage follows.
 */
function burstsOf(observedWrites: ObservedWrite[], otherwise: Cause): Omit<Burst, 'site'>[] {
  const isCookie = ({ key }: ObservedWrite) => isCookieKey(key);
  const ordered = [...observedWrites.filter(isCookie), ...observedWrites.filter((observed) => !isCookie(observed))];
  const lastOf = new Map(ordered.map(({ response }, at) => [response, at]));
  const bursts: Omit<Burst, 'site'>[] = [];
  let spanEnd = -1;
  for (const [at, observed] of ordered.entries()) {
    const { response } = observed;
    const cause: Cause = response
      ? { by: 'response', exchange: response.exchange }
      : observed.isCleared
        ? CLEAR
        : otherwise;
    const current = bursts.at(-1);
    if (current && (at <= spanEnd || current.cause === cause)) {
      current.writes.push(observed);
      if (response?.exchange.logout) current.cause = cause;
    } else {
      bursts.push({ cause, writes: [observed] });
    }
    if (response) spanEnd = Math.max(spanEnd, lastOf.get(response) ?? at);
  }
  return bursts;
}

/** Gathers each site's cookie and storage events, in order, until a whole response or script task is in. */
export class Collector {
  private readonly sites = new Map<string, SiteEvents>();

  constructor(
    private readonly replica: Replica,
    private readonly probes: Probes,
    private readonly removals: Removals,
    private readonly clearings: Clearings,
    private readonly onObserved: () => void,
  ) {}

  /** How many sites have removals of which it is not yet known whether they are sign-outs. */
  get undecided(): number {
    const isRemoval = (site: string, { key, item, isDropped }: ObservedWrite) =>
      !isDropped && !isCredential(item) && isCredential(this.replica.recorded(site, key));
    return [...this.sites].filter(([site, { waiting }]) => waiting.some((observed) => isRemoval(site, observed)))
      .length;
  }

  add(site: string, heard: Omit<ObservedWrite, 'at'>): void {
    const observed = { ...heard, at: Date.now() };
    this.clearings.hear(site, observed);
    this.append(site, observed);
  }

  private append(site: string, observed: ObservedWrite): void {
    const known = this.sites.get(site);
    const state: SiteEvents = known ?? { waiting: [], latest: new Map(), drained: Promise.resolve() };
    state.waiting.push(observed);
    state.latest.set(observed.key, observed.item);
    if (known) return;
    this.sites.set(site, state);
    state.drained = Promise.resolve().then(() => this.drain(site, state.waiting));
  }

  /** The latest reported value of a key, whether or not the replica has it yet. */
  current(site: string, key: string): Item | null {
    const latest = this.sites.get(site)?.latest;
    return latest?.has(key) ? (latest.get(key) ?? null) : this.replica.recorded(site, key);
  }

  /** The keys of a site with reported writes that the replica may not have yet. */
  recentKeys(site: string): Iterable<string> {
    return this.sites.get(site)?.latest.keys() ?? [];
  }

  /** Returns once the replica has everything that was added before the call. */
  async drained(site?: string): Promise<void> {
    // Twice, because a batch that is being processed leaves late writes to the next one.
    for (let round = 0; round < 2; round++) {
      const states = site ? [this.sites.get(site)] : [...this.sites.values()];
      await Promise.all(states.map((state) => state?.drained));
    }
  }

  private async drain(site: string, waiting: ObservedWrite[]): Promise<void> {
    // Chrome may be gone, and what was seen before that still counts.
    await this.complete(site, waiting).catch(() => {});
    // Only a page can write to storage, though it may have closed by now.
    const isStored = (observed: ObservedWrite) =>
      !!observed.item && !isCookieKey(observed.key) && this.isUnexplained(site, observed);
    const otherwise: Cause = { by: this.probes.hasPage(site) || waiting.some(isStored) ? 'page' : 'tool' };
    const completeCount = () => {
      const open = waiting.findIndex(({ response }) => response && !response.isStored);
      return open < 0 ? waiting.length : open;
    };
    const [heardAt, taskEnd] = [Date.now(), completeCount()];
    const hasWaited = await this.removals.await(site, waiting, taskEnd);
    await this.clearings.mark(site, waiting);
    // Writes that arrived during the wait belong to a later script task.
    const observedWrites = waiting
      .splice(0, hasWaited ? taskEnd : completeCount())
      .filter(({ isTakenBack }) => !isTakenBack);
    await this.addDetails(site, observedWrites).catch(() => {});
    try {
      const at = hasWaited ? heardAt : undefined;
      for (const burst of burstsOf(observedWrites, otherwise)) this.replica.observe({ site, at, ...burst });
      if (hasWaited) this.replica.setUndecided(site, []);
      this.onObserved();
    } catch (error) {
      log('Could not record a change.', error);
    }
    this.sites.delete(site);
    for (const observed of waiting) this.append(site, observed);
  }

  private isUnexplained(site: string, observed: ObservedWrite): boolean {
    return !observed.response && !observed.isDropped && !this.replica.expects(site, observed);
  }

  private async complete(site: string, waiting: ObservedWrite[]): Promise<void> {
    const passes = waiting.some((observed) => isTransientEntry(observed.item) && this.isUnexplained(site, observed));
    const delay = Math.max(this.replica.delayOf(site), passes ? PASSING_MS : 0);
    if (delay > 0) await sleep(delay);
    const heldBefore = ({ key }: ObservedWrite) => this.replica.recorded(site, key);
    const byScript = waiting.filter(
      (observed) =>
        this.isUnexplained(site, observed) && (isCredential(observed.item) || isCredential(heldBefore(observed))),
    );
    if (byScript.length > 0) {
      const removed = byScript.flatMap((observed) => (isCredential(observed.item) ? [] : (heldBefore(observed) ?? [])));
      // A cookie's event can come in the middle of its task; a storage event comes only after it.
      const mayBeRunning = byScript.every(({ key }) => isCookieKey(key));
      await Promise.all([this.probes.finishTask(site, removed, mayBeRunning), this.addDetails(site, waiting)]);
    }
    await Promise.all(waiting.map(({ response }) => response?.stored));
  }

  private async addDetails(site: string, observedWrites: ObservedWrite[]): Promise<void> {
    const lacking = observedWrites.filter(
      (observed) => observed.item?.kind === 'cookie' && !observed.hasDetails && this.isUnexplained(site, observed),
    );
    if (lacking.length === 0) return;
    const found = await this.probes.lookUp(lacking.map(({ item }) => item as Cookie));
    for (const observed of lacking) {
      observed.hasDetails = true;
      const { value, priority, sourceScheme, sourcePort } = found.get(observed.key) ?? {};
      const isSame = value === observed.item?.value;
      observed.item = { ...(observed.item as Cookie), priority, ...(isSame && { sourceScheme, sourcePort }) };
    }
  }
}
