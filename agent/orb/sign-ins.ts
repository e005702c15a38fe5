import { hostOfUrl } from '../../shared/model/site.ts';
import type { SiteSummary } from '../../shared/protocol/profiles.ts';
import { ADDRESS_RULE } from '../../shared/protocol/requests.ts';
import type { CheckResult } from '../control/requests.ts';
import { Failure } from '../util/failure.ts';
import { flush } from './flush.ts';
import type { Orb } from './orb.ts';

/** How long `check` waits for the server to record what it saw. */
const RECORD_MS = 2000;

export async function listSites({ uplink }: Orb): Promise<{ profile: string; sites: SiteSummary[] }> {
  const sites = await uplink.client.listOrbSites();
  return { profile: uplink.assignment.profile?.name ?? '', sites };
}

/** `check` (H6). A read-only orb gets the result too, but records nothing. */
export async function check(orb: Orb, url: string): Promise<CheckResult> {
  const { lifeCycle, profiles, conditions } = orb;
  const host = /^https?:\/\//i.test(url) && hostOfUrl(url);
  if (!host) throw new Failure(ADDRESS_RULE);
  await lifeCycle.converge();
  const { current } = profiles;
  const { browser } = lifeCycle;
  if (!current || !browser) throw new Failure('This orb has no profile; choose one with "amp-profile use".');
  if (current.replica.neverSync.excludesHost(host))
    throw new Failure(
      `${current.profile.name} keeps nothing of ${host}, so there is no sign-in to check; open the page in this orb instead.`,
    );

  const result = await browser.check(url);
  // The result is true with the server away too.
  await flush(orb, browser).then(
    () => conditions.until(() => !current.replica.server.hasUnrecordedEvidence, RECORD_MS),
    () => {},
  );
  return { host, ...result };
}
