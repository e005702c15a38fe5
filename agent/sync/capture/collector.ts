import { setTimeout as sleep } from 'node:timers/promises';
import { isCredential, isTransientEntry } from '../../../shared/model/credential.ts';
import { type Cookie, type Item, isCookieKey } from '../../../shared/model/item.ts';
import { log } from '../../util/log.ts';
import type { Burst, Cause, Write } from '../replica/burst.ts';
import type { Replica } from '../replica/replica.ts';
import type { Clearings } from './clearings.ts';
import type { Removals } from './removals.ts';
import type { Response } from './responses.ts';

/** A probe that is gone again within this time is never sent. Other orbs' pages would take it for their own. */
const PASSING_MS = 100;

/** Events that keep coming with hardly a gap are taken in a few times a second, not one by one. */
const [FLOOD_ROUNDS, FLOOD_GAP_MS, FLOOD_MS] = [8, 5, 50];

export interface Sighting extends Write {
  /** The response that set this cookie. */
  response?: Response;
  hasDetails?: true;
  /** When it was heard of. */
  at: number;
  /** The cookie was deleted outright, which neither a script nor a Set-Cookie header does. */
  isExplicit?: boolean;
  /** This removal is part of a tool's clearing of everything (M16). */
  isCleared?: true;
  /** The page has stored this credential again (M15). */
  isTakenBack?: true;
}

/** What the collector needs of Chrome. */
export interface Probes {
  /** Returns once all that the site's running script task writes has been seen. `removed` are credentials that it took away. */
  finishTask(site: string, removed: Item[], mayBeRunning: boolean): Promise<void>;
  lookUp(cookies: Cookie[]): Promise<Map<string, Cookie>>;
  hasPage(site: string): boolean;
}

interface SiteEvents {
  waiting: Sighting[];
  latest: Map<string, Item | null>;
  drained: Promise<void>;
}

const CLEAR: Cause = { by: 'clear' };

/** Cuts one site's events into bursts. A response takes the cookies between its first and its last; entries come after. */
function burstsOf(sightings: Sighting[], otherwise: Cause): Omit<Burst, 'site'>[] {
  const isCookie = ({ key }: Sighting) => isCookieKey(key);
  const ordered = [...sightings.filter(isCookie), ...sightings.filter((sighting) => !isCookie(sighting))];
  const lastOf = new Map(ordered.map(({ response }, at) => [response, at]));
  const bursts: Omit<Burst, 'site'>[] = [];
  let spanEnd = -1;
  for (const [at, sighting] of ordered.entries()) {
    const { response } = sighting;
    const cause: Cause = response
      ? { by: 'response', exchange: response.exchange }
      : sighting.isCleared
        ? CLEAR
        : otherwise;
    const current = bursts.at(-1);
    if (current && (at <= spanEnd || current.cause === cause)) {
      current.writes.push(sighting);
      if (response?.exchange.logout) current.cause = cause;
    } else {
      bursts.push({ cause, writes: [sighting] });
    }
    if (response) spanEnd = Math.max(spanEnd, lastOf.get(response) ?? at);
  }
  return bursts;
}

/** Gathers each site's cookie and storage events, in order, until a whole response or script task is in. */
export class Collector {
  private readonly runs = new Map<string, { rounds: number; endedAt: number }>();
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
    const isRemoval = (site: string, { key, item, lapsed }: Sighting) =>
      !lapsed && !isCredential(item) && isCredential(this.replica.recorded(site, key));
    return [...this.sites].filter(([site, { waiting }]) => waiting.some((sighting) => isRemoval(site, sighting)))
      .length;
  }

  add(site: string, heard: Omit<Sighting, 'at'>): void {
    const sighting = { ...heard, at: Date.now() };
    this.clearings.hear(site, sighting);
    this.append(site, sighting);
  }

  private append(site: string, sighting: Sighting): void {
    const known = this.sites.get(site);
    const state: SiteEvents = known ?? { waiting: [], latest: new Map(), drained: Promise.resolve() };
    state.waiting.push(sighting);
    state.latest.set(sighting.key, sighting.item);
    if (known) return;
    this.sites.set(site, state);
    state.drained = Promise.resolve().then(() => this.drain(site, state.waiting));
  }

  /** The last that was heard of a key, whether or not the replica has it yet. */
  current(site: string, key: string): Item | null {
    const latest = this.sites.get(site)?.latest;
    return latest?.has(key) ? (latest.get(key) ?? null) : this.replica.recorded(site, key);
  }

  /** The keys of a site of which something was heard that the replica may not have yet. */
  recentKeys(site: string): Iterable<string> {
    return this.sites.get(site)?.latest.keys() ?? [];
  }

  /** Returns once the replica has everything that was added before the call. */
  async drained(site?: string): Promise<void> {
    // A round that is under way leaves what came late to the next one.
    for (let round = 0; round < 2; round++) {
      const states = site ? [this.sites.get(site)] : [...this.sites.values()];
      await Promise.all(states.map((state) => state?.drained));
    }
  }

  private async drain(site: string, waiting: Sighting[]): Promise<void> {
    // Chrome may be gone, and what was seen before that still counts.
    await this.complete(site, waiting).catch(() => {});
    // Only a page can write to storage, though it may have closed by now.
    const isStored = (sighting: Sighting) =>
      !!sighting.item && !isCookieKey(sighting.key) && this.isUnexplained(site, sighting);
    const otherwise: Cause = { by: this.probes.hasPage(site) || waiting.some(isStored) ? 'page' : 'tool' };
    const completeCount = () => {
      const open = waiting.findIndex(({ response }) => response && !response.isStored);
      return open < 0 ? waiting.length : open;
    };
    const [heardAt, taskEnd] = [Date.now(), completeCount()];
    const hasWaited = await this.removals.await(site, waiting, taskEnd);
    await this.clearings.mark(site, waiting);
    // What came during the wait for a removal is another task's.
    const sightings = waiting
      .splice(0, hasWaited ? taskEnd : completeCount())
      .filter(({ isTakenBack }) => !isTakenBack);
    await this.addDetails(site, sightings).catch(() => {});
    try {
      const at = hasWaited ? heardAt : undefined;
      for (const burst of burstsOf(sightings, otherwise)) this.replica.observe({ site, at, ...burst });
      if (hasWaited) this.replica.setUndecided(site, []);
      this.onObserved();
    } catch (error) {
      log('Could not record a change.', error);
    }
    this.runs.set(site, { rounds: this.runs.get(site)?.rounds ?? 0, endedAt: performance.now() });
    this.sites.delete(site);
    for (const sighting of waiting) this.append(site, sighting);
  }

  private isFlooded(site: string): boolean {
    for (const [each, { endedAt }] of this.runs) if (performance.now() - endedAt > FLOOD_GAP_MS) this.runs.delete(each);
    const run = this.runs.get(site) ?? { rounds: 0, endedAt: Number.POSITIVE_INFINITY };
    this.runs.set(site, { rounds: run.rounds + 1, endedAt: Number.POSITIVE_INFINITY });
    return run.rounds >= FLOOD_ROUNDS;
  }

  private isUnexplained(site: string, sighting: Sighting): boolean {
    return !sighting.response && !sighting.lapsed && !this.replica.expects(site, sighting);
  }

  private async complete(site: string, waiting: Sighting[]): Promise<void> {
    const passes = waiting.some((sighting) => isTransientEntry(sighting.item) && this.isUnexplained(site, sighting));
    const delay = Math.max(this.replica.delayOf(site), passes ? PASSING_MS : 0, this.isFlooded(site) ? FLOOD_MS : 0);
    if (delay > 0) await sleep(delay);
    const heldBefore = ({ key }: Sighting) => this.replica.recorded(site, key);
    const byScript = waiting.filter(
      (sighting) =>
        this.isUnexplained(site, sighting) && (isCredential(sighting.item) || isCredential(heldBefore(sighting))),
    );
    if (byScript.length > 0) {
      const removed = byScript.flatMap((sighting) => (isCredential(sighting.item) ? [] : (heldBefore(sighting) ?? [])));
      // A cookie's event can come in the middle of its task; a storage event comes only after it.
      const mayBeRunning = byScript.every(({ key }) => isCookieKey(key));
      await Promise.all([this.probes.finishTask(site, removed, mayBeRunning), this.addDetails(site, waiting)]);
    }
    await Promise.all(waiting.map(({ response }) => response?.stored));
  }

  private async addDetails(site: string, sightings: Sighting[]): Promise<void> {
    const lacking = sightings.filter(
      (sighting) => sighting.item?.kind === 'cookie' && !sighting.hasDetails && this.isUnexplained(site, sighting),
    );
    if (lacking.length === 0) return;
    const found = await this.probes.lookUp(lacking.map(({ item }) => item as Cookie));
    for (const sighting of lacking) {
      sighting.hasDetails = true;
      const { value, priority, sourceScheme, sourcePort } = found.get(sighting.key) ?? {};
      const isSame = value === sighting.item?.value;
      sighting.item = { ...(sighting.item as Cookie), priority, ...(isSame && { sourceScheme, sourcePort }) };
    }
  }
}
