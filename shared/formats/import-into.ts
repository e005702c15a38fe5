import pMap from 'p-map';
import type { Client } from '../client/client.ts';
import { groupBy } from '../model/group.ts';
import { type Item, siteOf, sizeOf } from '../model/item.ts';
import { MAX_SITE_SIZE, PART_SIZE } from '../model/limits.ts';
import { emptyImportReport, type ImportBatch, type ImportReport } from '../protocol/transfers.ts';
import type { Imported } from './imported.ts';

const PASSWORDS_PER_BATCH = 500;

export const bySite = (items: readonly Item[]) => groupBy(items, (item) => siteOf(item) ?? '');

/** Sends a parsed file in batches, so that the server keeps syncing in between. */
export async function importInto(
  client: Client,
  profile: string,
  { items, passwords, skipped }: Imported,
): Promise<ImportReport> {
  const total = { ...emptyImportReport(), skipped: [...skipped] };
  // An empty import is sent too, so that a wrong profile name is reported.
  const batches: (ImportBatch & { size: number })[] = [{ items: [], passwords: [], size: 0 }];
  for (const [site, own] of bySite(items)) {
    const size = own.reduce((sum, item) => sum + sizeOf(item), 0);
    const last = batches.at(-1);
    if (size > MAX_SITE_SIZE)
      total.skipped.push({ what: site, reason: `it has more than ${MAX_SITE_SIZE / 2 ** 20} MiB` });
    else if (last && last.size + size <= PART_SIZE)
      Object.assign(last, { items: last.items.concat(own), size: last.size + size });
    else batches.push({ items: own, passwords: [], size });
  }
  for (let at = 0; at < passwords.length; at += PASSWORDS_PER_BATCH) {
    batches.push({ items: [], passwords: passwords.slice(at, at + PASSWORDS_PER_BATCH), size: 0 });
  }

  // One batch uploads while the server stores the previous one.
  const send = ({ size: _, ...batch }: (typeof batches)[number]) => client.importBatch(profile, batch);
  for (const report of await pMap(batches, send, { concurrency: 2 })) {
    for (const kind of ['cookies', 'entries', 'records', 'passwords'] as const) total[kind] += report[kind];
    total.sites.push(...report.sites);
    total.signIns.push(...report.signIns);
    total.skipped.push(...report.skipped);
  }
  return { ...total, sites: [...new Set(total.sites)].sort(), signIns: total.signIns.sort() };
}
