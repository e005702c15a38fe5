import { setTimeout as sleep } from 'node:timers/promises';
import { isCredential } from '../../../shared/model/credential.ts';
import type { Item } from '../../../shared/model/item.ts';
import { isInScope } from '../../../shared/model/scope.ts';
import { type Exchange, wordsOf } from '../replica/burst.ts';
import { succeeds } from '../replica/interpret.ts';
import { LOGOUT_MS, REACTION_MS, shows } from '../replica/recollection.ts';
import { isRefreshName, tokensOf } from '../replica/renewals/tokens.ts';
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

const REVOCATION = /\/.*revo[kc]/i;
const NEW_GUEST = /\/.*(?:anon|guest|sign.?up)/i;

/** The users that the JWTs in a value are about. */
function subjectsOf({ value }: Item): string[] {
  return [...value.matchAll(/eyJ[\w-]+\.(eyJ[\w-]+)/g)].flatMap(
    ([, claims = '']) => /"sub"\s*:\s*"?([^",}]+)/.exec(Buffer.from(claims, 'base64url').toString())?.[1] ?? [],
  );
}

function isAnotherUsers(old: Item, next: Item): boolean {
  const [before, after] = [subjectsOf(old), subjectsOf(next)];
  return before.length > 0 && after.length > 0 && !after.some((subject) => before.includes(subject));
}

/** A page whose access token was refused may still renew it with this. */
function hasUntriedRefreshToken(old: Item, refusal: Exchange): boolean {
  return (
    old.kind !== 'cookie' &&
    tokensOf(old).some(({ name, value }) => isRefreshName(name) && !refusal.words.has(wordsOf(value)[0] ?? ''))
  );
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
    this.replica.setUndecided(
      site,
      removals.map(({ sighting }) => sighting.key),
    );
    while (removals.some(isOpen) && !this.isSignOut(site, removals, at)) await sleep(LOOK_MS);
    const stores = removals.flatMap((removal) => {
      const next = storeOf(removal)?.item;
      return next ? { old: removal.old, next } : [];
    });
    if (this.isSignOut(site, removals, at) || this.changesUser(site, stores, at)) return true;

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

  /** Some apps sign in as a guest right after a sign-out, under the same key. */
  private changesUser(site: string, stores: { old: Item; next: Item }[], at: number): boolean {
    if (stores.some(({ old, next }) => isAnotherUsers(old, next))) return true;
    const isNew = stores.length > 0 && stores.every(({ old, next }) => old.value !== next.value);
    return isNew && this.replica.exchangesSince(site, at).some(({ address }) => NEW_GUEST.test(address));
  }

  /** A logout or a revocation, before or after, or the site's refusal of the credential leaves no doubt. */
  private isSignOut(site: string, removals: Removal[], at: number): boolean {
    const recent = this.replica
      .exchangesSince(site, at - LOGOUT_MS)
      .filter(({ hosts }) => removals.some(({ sighting }) => isInScope(hosts, sighting.key)));
    const presenting = recent.filter((exchange) => removals.some(({ old }) => shows(exchange, old)));
    const last = presenting.at(-1);
    const isRefused =
      !!last?.refused &&
      at - last.answeredAt <= REACTION_MS &&
      !removals.some(({ old }) => hasUntriedRefreshToken(old, last));
    const isRevoked = presenting.some(({ address }) => REVOCATION.test(address));
    return (
      isRefused ||
      isRevoked ||
      !!recent.findLast(({ afterLogout, login }) => afterLogout || login !== 'no')?.afterLogout
    );
  }
}
