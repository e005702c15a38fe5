import { isCredential, isIncidental } from '../../../../shared/model/credential.ts';
import { isCookieKey } from '../../../../shared/model/item.ts';
import type { KeyStates } from './key-states.ts';

type Site = { keyStates: KeyStates };

// Above 180 cookies a site Chrome evicts down to 150, and above 3,300 in all down to 3,000. It takes those that came
// over CDP first, so putting back more than fit would never end.
const SITE = { keeps: 150, putBack: 30 };
const JAR_PUT_BACK = 2900;
const RECOUNT_MS = 1000;

/** Logins come first, then other sessions, then cookies that are merely HttpOnly. */
function rankOf(site: Site, key: string): number {
  const { provenance = {} } = site.keyStates.get(key);
  return provenance.login ? 2 : isIncidental(key, provenance) ? 0 : 1;
}

const ranksIn = (site: Site) => [...site.keyStates.credentials].filter(isCookieKey).map((key) => rankOf(site, key));

/** L9: decides which of the cookies that Chrome evicts are written again. */
export class Evictions {
  private counted = { at: Number.NEGATIVE_INFINITY, atLeast: [0, 0, 0] };

  constructor(private readonly sites: ReadonlyMap<string, Site>) {}

  shouldRewrite(site: Site, key: string, now: number): boolean {
    const { chrome } = site.keyStates.get(key);
    if (!isCookieKey(key) || !isCredential(chrome)) return false;
    const rank = rankOf(site, key);
    const isSiteFull = [...site.keyStates.all.keys()].filter(isCookieKey).length > SITE.keeps;
    if (isSiteFull && ranksIn(site).filter((other) => other >= rank).length > SITE.putBack) return false;
    return this.countInJar(rank, now) <= JAR_PUT_BACK;
  }

  /** Chrome evicts hundreds at a time, which share one count. */
  private countInJar(rank: number, now: number): number {
    if (Math.abs(now - this.counted.at) > RECOUNT_MS) {
      const ranks = [...this.sites.values()].flatMap(ranksIn);
      this.counted = { at: now, atLeast: [0, 1, 2].map((least) => ranks.filter((each) => each >= least).length) };
    }
    return this.counted.atLeast[rank] ?? 0;
  }
}
