import { type Item, keyOf } from '../model/item.ts';
import { NamedHost } from '../model/named-host.ts';

/** The hosts that `--site` names, with their subdomains (H5). With no names, every host matches. */
export class SiteFilter {
  private readonly hosts: NamedHost[];

  constructor(names: readonly string[]) {
    this.hosts = names.map((name) => new NamedHost(name));
  }

  readonly includes = (item: Item): boolean =>
    this.hosts.length === 0 || this.hosts.some((host) => host.includes(item));

  readonly includesUrl = (url: string): boolean =>
    this.hosts.length === 0 || this.hosts.some((host) => host.includesUrl(url));

  /** Returns the parent domains that were not named, but whose cookies are among these items. */
  sharedDomainsIn(items: readonly Item[]): string[] {
    const keys = items.map(keyOf);
    const domains = new Set(this.hosts.flatMap((host) => host.sharedDomainsIn(keys)));
    return [...domains].filter((domain) => !this.includesUrl(`https://${domain}`));
  }
}
