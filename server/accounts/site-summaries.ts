import { overlaps } from '../../shared/model/scope.ts';
import { bareHost, bestState, countsAsSignedIn, stateOf } from '../../shared/model/sign-in-state.ts';
import { siteOfHost } from '../../shared/model/site.ts';
import type { HostSummary, SiteSummary } from '../../shared/protocol/profiles.ts';
import type { SavedSite } from '../saves/saves.ts';
import type { SiteHead } from '../sync/interfaces.ts';

export type SignInsOfHead = Pick<SiteHead, 'site' | 'signedInUntil' | 'signedInHosts' | 'signIns'>;

/** A head has no `signedInHosts` if that list is too long, or if a site of format 1 has not been swept yet. */
export const signedInHostsIn = ({ site, signedInUntil, signedInHosts }: SignInsOfHead, now: number) =>
  (signedInHosts ?? [[`.${site}`, signedInUntil] as const]).flatMap(([host, until]) => (until > now ? host : []));

function hostsOf(head: SiteHead, passwords: ReadonlyMap<string, number>, now: number): HostSummary[] {
  const { site, signIns = [] } = head;
  const hosts = new Map<string, Omit<HostSummary, 'passwords'>>();
  for (const host of passwords.keys()) hosts.set(host, { host, state: 'signed_out', workedAt: null });
  const recorded = signIns.map(({ host }) => host);
  for (const entry of signedInHostsIn(head, now)) {
    const host = siteOfHost(entry) === site ? bareHost(entry) : site;
    if (!overlaps([entry], recorded)) hosts.set(host, { host, state: 'signed_in', workedAt: null });
  }
  for (const record of signIns) {
    const { host, workedAt, endpoint: { protocol, port } = { protocol: 'https:', port: '' } } = record;
    const state = stateOf(record, now);
    hosts.set(host, {
      host,
      state,
      url: state === 'expired' ? URL.parse(`${protocol}//${host}:${port}/`)?.href : undefined,
      workedAt: workedAt ? new Date(workedAt).toISOString() : null,
    });
  }
  if (hosts.size === 0) hosts.set(site, { host: site, state: 'signed_out', workedAt: null });
  return [...hosts.values()]
    .sort((a, b) => (a.host < b.host ? -1 : 1))
    .map((host) => ({ ...host, passwords: passwords.get(host.host) ?? 0 }));
}

/** A site's row in `sites` (H6). */
export function summaryOf(head: SiteHead, saved: SavedSite | undefined, now: number): SiteSummary {
  const hosts = hostsOf(head, saved?.passwords ?? new Map(), now);
  const state = bestState(hosts.map((host) => host.state));
  return {
    site: head.site,
    signedIn: countsAsSignedIn(state),
    state,
    hosts,
    passwords: hosts.reduce((sum, { passwords }) => sum + passwords, 0),
    items: head.count,
    updatedAt: new Date(head.updatedAt).toISOString(),
  };
}
