import { setTimeout as sleep } from 'node:timers/promises';
import { isCredential, isNamedLikeSignIn } from '../../../shared/model/credential.ts';
import { type Cookie, type Item, isCookieKey, keyOf } from '../../../shared/model/item.ts';
import { LOGOUT_MS } from '../replica/evidence/credential-history.ts';
import type { Replica } from '../replica/replica.ts';
import type { ObservedWrite } from './observed-write.ts';

/** Removals belong to one act of a tool as long as they follow each other this closely, up to a bound. */
const [GAP_MS, MAX_BATCH_MS] = [250, 2000];
/** Chrome's settings clear storage along with cookies, but that is heard of later. */
const AFTERMATH_MS = 3000;

export interface ClearingProbes {
  readCookies(): Promise<Cookie[]>;
  hasPage(site: string): boolean;
}

interface Batch {
  startedAt: number;
  lastAt: number;
  /** What looks as if a tool had removed it, by key. */
  removed: Map<string, { site: string; old: Item; isExplicit: boolean }>;
  /** The values that have been written since, by key. */
  written: Map<string, string>;
  judged: Promise<void>;
}

/** M16: tells a tool's clearing of everything, which signs only this orb out, from the sign-out of one site. */
export class Clearings {
  private batch?: Batch;
  private last = { from: 0, to: 0 };
  private logoutAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly replica: Replica,
    private readonly probes: ClearingProbes,
  ) {}

  /** One logout can reach several sites, by requests and frames that the agent does not see. */
  noteLogout(): void {
    this.logoutAt = Date.now();
  }

  /** Call with every sighting as it arrives. */
  hear(site: string, observed: ObservedWrite): void {
    const { key, item, at } = observed;
    if (item) return void this.batch?.written.set(key, item.value);
    const old = this.replica.recorded(site, key);
    if (!old || !this.isUnexplained(site, observed) || !this.isByTool(site, observed, old)) return;
    this.batch ??= { startedAt: at, lastAt: at, removed: new Map(), written: new Map(), judged: this.judge() };
    this.batch.lastAt = at;
    this.batch.removed.set(key, { site, old, isExplicit: !!observed.isExplicit });
    this.batch.written.delete(key);
  }

  /** Returns once it is known whether these sightings are part of a clearing, and marks those that are. */
  async mark(site: string, observedWrites: ObservedWrite[]): Promise<void> {
    if (observedWrites.some(({ key }) => this.batch?.removed.has(key))) await this.batch?.judged;
    const { from, to } = this.last;
    if (this.replica.rejoinedAt > to) return;
    for (const observed of observedWrites) {
      const isInIt =
        observed.at >= from &&
        observed.at <= to + (isCookieKey(observed.key) ? 0 : AFTERMATH_MS) &&
        (observed.isExplicit || this.logoutAt < Math.max(from, observed.at - LOGOUT_MS));
      if (isInIt && !observed.item && this.isUnexplained(site, observed)) observed.isCleared = true;
    }
  }

  private isUnexplained(site: string, observed: ObservedWrite): boolean {
    return !observed.response && !observed.isDropped && !this.replica.expects(site, observed);
  }

  private isByTool(site: string, { isExplicit, at }: ObservedWrite, old: Item): boolean {
    if (isExplicit) return true;
    if (!isCredential(old) || !isNamedLikeSignIn(old) || at - this.logoutAt < LOGOUT_MS) return false;
    const isUnvisited = !this.probes.hasPage(site) && this.replica.exchangesSince(site, at - LOGOUT_MS).length === 0;
    return isUnvisited || (old.kind === 'cookie' && old.httpOnly);
  }

  private async judge(): Promise<void> {
    const isOpen = ({ startedAt, lastAt }: Batch) =>
      Date.now() - lastAt < GAP_MS && Date.now() - startedAt < MAX_BATCH_MS;
    do await sleep(GAP_MS / 5);
    while (this.batch && isOpen(this.batch));
    const { batch } = this;
    if (!batch) return;
    // To remove one site's cookies, some tools empty the jar and put the others back.
    const gone = [...batch.removed].filter(([key, { old }]) => batch.written.get(key) !== old.value);
    const sites = new Set(gone.map(([, { site }]) => site));
    const isEverything =
      sites.size > 1 || (gone.some(([, { isExplicit }]) => isExplicit) && (await this.isJarEmptied(batch, sites)));
    if (isEverything) this.last = { from: batch.startedAt - GAP_MS, to: Date.now() };
    this.batch = undefined;
  }

  private async isJarEmptied({ removed, written }: Batch, emptied: ReadonlySet<string>): Promise<boolean> {
    const hasSurvived = (cookie: Cookie) => {
      const key = keyOf(cookie);
      const removal = removed.get(key);
      return removal ? !emptied.has(removal.site) : !written.has(key);
    };
    // In doubt, sign out.
    return this.probes.readCookies().then(
      (jar) => !jar.some(hasSurvived),
      () => false,
    );
  }
}
