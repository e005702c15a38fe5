import { isOneTimeMessage } from './credential.ts';
import type { Item } from './item.ts';
import { hostOfUrl } from './site.ts';
import { parseStorageKey } from './storage-key.ts';

/** The web app's own sign-in cookie. An orb that got it would act as the owner. */
export const SESSION_COOKIE = 'amp_profile_session';

const ALWAYS_EXCLUDED = ['ampcode.com', 'onamp.dev'];
const LOOPBACK = /^(?:(?:.+\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\])$/;

export function isLoopback(host: string): boolean {
  return LOOPBACK.test(host);
}

/** The hosts, with their subdomains, of which a profile keeps nothing (X3). Nor does it keep flash cookies (L11). */
export class NeverSync {
  readonly hosts: readonly string[];
  private readonly loopback: boolean;

  constructor(addedHosts: readonly string[] = [], { loopback = false } = {}) {
    this.hosts = [...ALWAYS_EXCLUDED, ...addedHosts];
    this.loopback = loopback;
  }

  excludesHost(host: string): boolean {
    const bare = host.toLowerCase().replace(/^\.|\.$/g, '');
    if (this.loopback && isLoopback(bare)) return true;
    return this.hosts.some((excluded) => bare === excluded || bare.endsWith(`.${excluded}`));
  }

  /** Also true for an address that is not a web site's. */
  excludesUrl(url: string): boolean {
    const host = hostOfUrl(url);
    return !host || this.excludesHost(host);
  }

  excludesStorageKey(storageKey: string): boolean {
    const place = parseStorageKey(storageKey);
    return !place || this.excludesUrl(place.origin) || (!!place.topLevelSite && this.excludesUrl(place.topLevelSite));
  }

  excludes(item: Item): boolean {
    if (item.kind !== 'cookie') return this.excludesStorageKey(item.storageKey);
    if (item.name.replace(/^__Host-/, '') === SESSION_COOKIE || this.excludesHost(item.domain)) return true;
    if (isOneTimeMessage(item)) return true;
    return !!item.partitionKey && this.excludesUrl(item.partitionKey.topLevelSite);
  }
}
