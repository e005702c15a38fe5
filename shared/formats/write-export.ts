import type { Item } from '../model/item.ts';
import { writeCookiesTxt } from './cookies-txt.ts';
import { writeState } from './playwright.ts';
import { SiteFilter } from './site-filter.ts';

const WRITERS = { playwright: writeState, 'cookies.txt': writeCookiesTxt };
export type ExportFormat = keyof typeof WRITERS;

export function writeExport(items: readonly Item[], format: ExportFormat, sites: readonly string[] = []) {
  const filter = new SiteFilter(sites);
  const wanted = items.filter(filter.includes);
  return { ...WRITERS[format](wanted), sharedDomains: filter.sharedDomainsIn(wanted) };
}
