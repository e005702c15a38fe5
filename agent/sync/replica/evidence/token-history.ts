import { fingerprint } from '../../../../shared/model/fingerprint.ts';
import type { Item } from '../../../../shared/model/item.ts';
import { isRefreshName, replacedTokens, tokensOf } from './tokens.ts';

/** How many used tokens are remembered: a page may keep one in memory while other orbs renew many times. */
const MAX_TOKENS = 500;
const MAX_PLACES = 16;

/** The fingerprints of the tokens that once lay at one path of one credential, oldest first. */
export interface TokenPlace {
  key: string;
  path: string;
  name: string;
  earlier: string[];
}

/** The tokens that renewals have replaced on one site. A page may still have any of them in memory (M17). */
export class TokenHistory {
  constructor(public places: TokenPlace[] = []) {}

  /** A token that is removed by anything but a renewal has no successor, and neither have the ones before it. */
  record(key: string, old: Item | null, next: Item | null, isRenewal: boolean): void {
    if (!isRenewal && !this.places.some((place) => place.key === key)) return;
    for (const { path, name, value } of replacedTokens(old, next)) {
      const known = this.places.find((place) => place.key === key && place.path === path);
      const others = this.places.filter((place) => place !== known);
      const earlier = [...new Set([...(known?.earlier ?? []), fingerprint(value)])].slice(-MAX_TOKENS);
      this.places = isRenewal ? [...others, { key, path, name, earlier }].slice(-MAX_PLACES) : others;
    }
  }

  /** Where the successor of this token lies. */
  find(token: string): TokenPlace | undefined {
    const print = this.places.length > 0 ? fingerprint(token) : '';
    return this.places.find(({ earlier }) => earlier.includes(print));
  }

  /** Whether a write puts a refresh token back that has been used. */
  isSetBack(key: string, old: Item | null, next: Item | null): boolean {
    if (!this.places.some((place) => place.key === key) || tokensOf(old).length === 0) return false;
    return replacedTokens(next, old).some(({ name, value }) => isRefreshName(name) && this.find(value)?.key === key);
  }
}
