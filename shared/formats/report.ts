import { count } from '../model/count.ts';
import type { ImportReport, Skipped } from '../protocol/transfers.ts';

const SKIPPED_SHOWN = 100;

export function describeImport({ cookies, entries, records, passwords, sites }: ImportReport): string {
  const parts = `${count(cookies, 'cookie')}, ${count(entries, 'local storage entry', 'local storage entries')}${records > 0 ? `, ${count(records, 'IndexedDB record')}` : ''} and ${count(passwords, 'password')}`;
  return `Imported ${parts} for ${count(sites.length, 'site')}.${passwords > 0 ? ' A running Chrome gets passwords at its next start.' : ''}`;
}

export function describeSkipped(skipped: readonly Skipped[]): string[] {
  const lines = skipped.slice(0, SKIPPED_SHOWN).map(({ what, reason }) => `  ${what}: ${reason}.`);
  if (skipped.length > SKIPPED_SHOWN) lines.push(`  and ${skipped.length - SKIPPED_SHOWN} more.`);
  return skipped.length > 0 ? [`Skipped ${count(skipped.length, 'part')}:`, ...lines] : [];
}
