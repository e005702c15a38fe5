import { setTimeout as sleep } from 'node:timers/promises';
import { isCredential } from '../../../shared/model/credential.ts';
import type { Item } from '../../../shared/model/item.ts';
import { isInScope } from '../../../shared/model/scope.ts';
import { type Exchange, wordsOf } from '../replica/evidence/burst.ts';
import { LOGOUT_MS, REACTION_MS, shows } from '../replica/evidence/credential-history.ts';
import { isRefreshName, tokensOf } from '../replica/evidence/tokens.ts';
import type { Replica } from '../replica/replica.ts';
import { succeeds } from '../replica/site/interpret.ts';
import type { ObservedWrite } from './observed-write.ts';
import type { PageLoads } from './page-loads.ts';

/** How long a page has to store a removed credential again; and a loading page to use it, so that a sign-out still spreads within 3 s. */
const [TAKE_BACK_MS, LOADING_MS] = [1000, 2300];
/** How long another page takes to say that it was not the one that stored it. */
const OTHER_PAGE_MS = 100;
const LOOK_MS = 10;

interface Removal {
  observed: ObservedWrite;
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
   * Judges the first `count` of a site's writes, which belong to one script task, while later ones go on arriving. It marks
   * those removals that are no sign-out. False if there was none to wait for.
   */
  async await(site: string, observedWrites: ObservedWrite[], count: number): Promise<boolean> {
    const removals = this.removalsIn(site, observedWrites.slice(0, count));
    const at = removals[0]?.observed.at;
    if (at === undefined || this.pageCount(site) === 0 || this.isSignOut(site, removals, at)) return false;

    const storeOf = ({ observed: { key } }: Removal) =>
      observedWrites
        .slice(count)
        .find((later) => later.key === key && isCredential(later.item) && this.isByScript(site, later));
    const hidingOf = ({ observed: { key }, old }: Removal) =>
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
      removals.map(({ observed }) => observed.key),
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
      const { observed, old } = removal;
      if (!storeOf(removal)) observed.hidden = isHiding || undefined;
      else if (old.kind !== 'entry' || !this.loads.wasStoredByAnother(old, at)) observed.isTakenBack = true;
    }
    return true;
  }

  private isByScript(site: string, observed: ObservedWrite): boolean {
    return !observed.response && !observed.isDropped && !observed.isExplicit && !this.replica.expects(site, observed);
  }

  /** The credentials that a task left removed, unless it stored a successor under a new key. */
  private removalsIn(site: string, task: ObservedWrite[]): Removal[] {
    const last = [...new Map(task.map((observed) => [observed.key, observed])).values()];
    const byScript = last.filter((observed) => this.isByScript(site, observed));
    const added = byScript.filter(({ key, item }) => isCredential(item) && !this.replica.recorded(site, key));
    return byScript.flatMap((observed) => {
      const { key, item } = observed;
      // On a reload, a page that hides its token stores it and removes it again, and both can arrive together.
      const isStoredFirst = task.some((earlier) => earlier.key === key && isCredential(earlier.item));
      const old = this.replica.recorded(site, key, { orHidden: isStoredFirst });
      const isRemoval = old && isCredential(old) && !isCredential(item);
      return isRemoval && !added.some((next) => succeeds(next, { key, old })) ? { observed, old } : [];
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
      .filter(({ hosts }) => removals.some(({ observed }) => isInScope(hosts, observed.key)));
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
