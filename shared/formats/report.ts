import { count } from '../model/count.ts';
import type { ImportReport, Skipped } from '../protocol/transfers.ts';

const SKIPPED_SHOWN = 100;
const HOSTS_SHOWN = 20;

function describeSignIns(hosts: readonly string[]): string {
  const names = hosts
    .slice(0, HOSTS_SHOWN)
    .map((host) => (host.startsWith('.') ? `every host of ${host.slice(1)}` : host));
  const more = hosts.length > HOSTS_SHOWN ? ` and ${hosts.length - HOSTS_SHOWN} more` : '';
  return hosts.length > 0 ? ` It replaced the sign-in of ${names.join(', ')}${more}.` : '';
}

export function describeImport({ cookies, entries, records, passwords, sites, signIns }: ImportReport): string {
  const parts = `${count(cookies, 'cookie')}, ${count(entries, 'local storage entry', 'local storage entries')}${records > 0 ? `, ${count(records, 'IndexedDB record')}` : ''} and ${count(passwords, 'password')}`;
  return `Imported ${parts} for ${count(sites.length, 'site')}.${describeSignIns(signIns)}${passwords > 0 ? ' A running Chrome gets passwords at its next start.' : ''}`;
}

export function describeSkipped(skipped: readonly Skipped[]): string[] {
  const lines = skipped.slice(0, SKIPPED_SHOWN).map(({ what, reason }) => `  ${what}: ${reason}.`);
  if (skipped.length > SKIPPED_SHOWN) lines.push(`  and ${skipped.length - SKIPPED_SHOWN} more.`);
  return skipped.length > 0 ? [`Skipped ${count(skipped.length, 'part')}:`, ...lines] : [];
}
