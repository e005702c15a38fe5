import { siteAsTyped } from '../model/site.ts';

/** A host or an address stands for its whole site. No names means every site. */
export function siteFilter(names: readonly string[]): (site: string | undefined) => boolean {
  const sites = new Set(names.map(siteAsTyped));
  return (site) => sites.size === 0 || sites.has(site ?? '');
}
