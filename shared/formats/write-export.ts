import { type Item, siteOf } from '../model/item.ts';
import { writeCookiesTxt } from './cookies-txt.ts';
import { writeState } from './playwright.ts';
import { siteFilter } from './site-filter.ts';

const WRITERS = { playwright: writeState, 'cookies.txt': writeCookiesTxt };
export type ExportFormat = keyof typeof WRITERS;

export function writeExport(items: readonly Item[], format: ExportFormat, sites: readonly string[] = []) {
  const isWanted = siteFilter(sites);
  return WRITERS[format](sites.length > 0 ? items.filter((item) => isWanted(siteOf(item))) : items);
}
