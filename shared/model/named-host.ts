import { type Item, keyOf, siteOf } from './item.ts';
import { hostOfKey, isInScope, isWithin, overlaps, type Scope, WHOLE_SITE } from './scope.ts';
import { hostOfUrl, siteOfHost } from './site.ts';

/** A host that a user has named in a command. It covers that host and its subdomains (H5). */
export class NamedHost {
  readonly host: string;
  readonly site: string;

  /** Takes a host name or a URL, as the user typed it. */
  constructor(text: string) {
    const typed = text.trim().toLowerCase();
    this.host = hostOfUrl(typed.includes('://') ? typed : `https://${typed.replace(/^\./, '')}`) ?? typed;
    this.site = siteOfHost(this.host);
  }

  get isWholeSite(): boolean {
    return this.host === this.site;
  }

  /** A whole site also covers the partitioned storage of third-party frames within it. */
  get scope(): Scope {
    return [this.isWholeSite ? WHOLE_SITE : `.${this.host}`];
  }

  /** Whether the item is visible to these hosts. That includes a cookie of a parent domain. */
  includes(item: Item): boolean {
    return siteOf(item) === this.site && isInScope(this.scope, keyOf(item));
  }

  includesUrl(url: string): boolean {
    const host = hostOfUrl(url) ?? '';
    return siteOfHost(host) === this.site && isWithin(host, this.host);
  }

  isSignedIn(profile: Record<'signedInSites' | 'signedInHosts' | 'signedOutHosts', string[]>): boolean {
    if (!profile.signedInSites.includes(this.site)) return false;
    if (this.isWholeSite) return true;
    const isSignedOut = profile.signedOutHosts.includes(this.host);
    return profile.signedInHosts.some((host) =>
      isSignedOut ? isWithin(host, this.host) : overlaps(this.scope, [host]),
    );
  }

  /** Returns the parent domains of this host to which some of these keys belong. Other hosts share their cookies. */
  sharedDomainsIn(keys: readonly string[]): string[] {
    const isAbove = (domain: string) => domain.startsWith('.') && this.host.endsWith(domain);
    return [...new Set(keys.map(hostOfKey).filter(isAbove))].map((domain) => domain.slice(1)).sort();
  }
}

/** Returns a sentence that names the shared domains, or an empty string if there are none. */
export function describeSharedDomains(domains: readonly string[]): string {
  return domains.length > 0 ? `That includes cookies which every host of ${domains.join(' and ')} shares.` : '';
}
