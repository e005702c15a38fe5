import { setTimeout as sleep } from 'node:timers/promises';
import { isCredential } from '../../shared/model/credential.ts';
import type { Item } from '../../shared/model/item.ts';
import { isInScope } from '../../shared/model/scope.ts';
import { succeeds } from '../replica/interpret.ts';
import { LOGOUT_MS, REACTION_MS, shows } from '../replica/recollection.ts';
import type { Replica } from '../replica/replica.ts';
import type { Sighting } from './collector.ts';
import type { PageLoads } from './page-loads.ts';

/** How long a page has to store a removed credential again; and a loading page to use it, so that a sign-out still spreads within 3 s. */
const [TAKE_BACK_MS, LOADING_MS] = [1000, 2300];
/** How long another page takes to say that it was not the one that stored it. */
const OTHER_PAGE_MS = 100;
const LOOK_MS = 10;

interface Removal {
  sighting: Sighting;
  old: Item;
}

/** M15: tells a script's removal of a credential from a sign-out, by waiting for what the page does next. */
export class Removals {
  constructor(
    private readonly replica: Replica,
    private readonly loads: PageLoads,
    private readonly pageCount: (site: string) => number,
  ) {}

  /**
   * Judges the first `count` of a site's sightings, which are one task's, while later ones go on arriving. It marks
   * those removals that are no sign-out. False if there was none to wait for.
   */
  async await(site: string, sightings: Sighting[], count: number): Promise<boolean> {
    const removals = this.removalsIn(site, sightings.slice(0, count));
    const at = removals[0]?.sighting.at;
    if (at === undefined || this.pageCount(site) === 0 || this.isSignOut(site, removals, at)) return false;

    const storeOf = ({ sighting: { key } }: Removal) =>
      sightings
        .slice(count)
        .find((later) => later.key === key && isCredential(later.item) && this.isByScript(site, later));
    const hidingOf = ({ sighting: { key }, old }: Removal) =>
      old.kind === 'entry'
        ? this.loads.hidingOf(old, at, (time) => this.replica.wasWrittenSince(site, key, time))
        : 'no';
    const isOpen = (removal: Removal) => {
      const [store, waited] = [storeOf(removal), Date.now() - at];
      if (store) return this.pageCount(site) > 1 && Date.now() - store.at < OTHER_PAGE_MS;
      const hiding = hidingOf(removal);
      return hiding !== 'used' && waited < (hiding === 'possible' ? LOADING_MS : TAKE_BACK_MS);
    };
    while (removals.some(isOpen) && !this.isSignOut(site, removals, at)) await sleep(LOOK_MS);
    if (this.isSignOut(site, removals, at)) return true;

    // A page that hides its access token hides the refresh token with it.
    const isHiding = removals.some((removal) => hidingOf(removal) === 'used');
    for (const removal of removals) {
      const { sighting, old } = removal;
      if (!storeOf(removal)) sighting.hidden = isHiding || undefined;
      else if (old.kind !== 'entry' || !this.loads.wasStoredByAnother(old, at)) sighting.isTakenBack = true;
    }
    return true;
  }

  private isByScript(site: string, sighting: Sighting): boolean {
    return !sighting.response && !sighting.lapsed && !sighting.isExplicit && !this.replica.expects(site, sighting);
  }

  /** The credentials that a task left removed, unless it stored a successor under a new key. */
  private removalsIn(site: string, task: Sighting[]): Removal[] {
    const last = [...new Map(task.map((sighting) => [sighting.key, sighting])).values()];
    const byScript = last.filter((sighting) => this.isByScript(site, sighting));
    const added = byScript.filter(({ key, item }) => isCredential(item) && !this.replica.recorded(site, key));
    return byScript.flatMap((sighting) => {
      const { key, item } = sighting;
      const old = this.replica.recorded(site, key);
      const isRemoval = old && isCredential(old) && !isCredential(item);
      return isRemoval && !added.some((next) => succeeds(next, { key, old })) ? { sighting, old } : [];
    });
  }

  /** A logout request, before or after, or the site's refusal of the credential leaves no doubt. */
  private isSignOut(site: string, removals: Removal[], at: number): boolean {
    const recent = this.replica
      .exchangesSince(site, at - LOGOUT_MS)
      .filter(({ hosts }) => removals.some(({ sighting }) => isInScope(hosts, sighting.key)));
    const presenting = recent.findLast((exchange) => removals.some(({ old }) => shows(exchange, old)));
    const isRefused = !!presenting?.refused && at - presenting.answeredAt <= REACTION_MS;
    return isRefused || !!recent.findLast(({ afterLogout, login }) => afterLogout || login !== 'no')?.afterLogout;
  }
}
