import { useState } from 'preact/hooks';
import type { Profile, SiteSummary } from '../../../shared/client/index.ts';
import { OFFLINE_ORB_NOTICE } from '../../../shared/client/offline-orbs.ts';
import { api, useLive } from '../lib/api.ts';
import { count } from '../lib/labels.ts';
import { confirmThen, Dialog, openDialog } from '../ui/dialog.tsx';
import { Empty, Rows } from '../ui/states.tsx';
import { HostState } from './host-state.tsx';

const SITES_SHOWN = 300;

/** What needs the owner comes first. */
const rankOf = ({ hosts, signedIn }: SiteSummary) =>
  hosts.some(({ state }) => state === 'expired') ? 0 : signedIn ? 1 : 2;

/** Lists a profile's sites, with actions to sign out of one or forget it (H1). */
export function Sites({ profile }: { profile: Profile }) {
  const { id, name, neverSync } = profile;
  const { data: all, error } = useLive(() => api.listSites(id), id);
  const [filter, setFilter] = useState('');
  const matching = all
    ?.filter(({ site, hosts }) =>
      [site, ...hosts.map(({ host }) => host)].some((name) => name.includes(filter.trim().toLowerCase())),
    )
    .sort((a, b) => rankOf(a) - rankOf(b));

  const signOut = (site: string) =>
    confirmThen(
      `Sign out of ${site}?`,
      `Every online orb that uses ${name} loses this sign-in. ${OFFLINE_ORB_NOTICE} The site itself is not told.`,
      'Sign Out',
      () => api.signOutSite(id, site),
    );
  const forget = (site: string) =>
    confirmThen(
      `Forget ${site}?`,
      `Its sign-in, cookies and stored data are erased from ${name}. A running Chrome keeps the site's data and passwords until it restarts. ${OFFLINE_ORB_NOTICE}`,
      'Forget',
      () => api.forgetSite(id, site),
    );
  const none = filter ? (
    <Empty title="No site matches" />
  ) : (
    <Empty title="No sites yet">
      <p>Open the Desktop of a thread that uses this profile, and sign in to a site there.</p>
    </Empty>
  );

  return (
    <>
      {(filter || (all?.length ?? 0) > 8) && (
        <input
          type="search"
          aria-label="Find a site"
          placeholder="Find a site"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      )}
      <Rows live={{ data: matching?.slice(0, SITES_SHOWN), error }} label="Sites" none={none}>
        {({ site, signedIn, hosts }) => (
          <li key={site}>
            <div class="grow">
              <span class="name clip">{site}</span>
              {hosts.map((host) => (
                <HostState
                  key={host.host}
                  profile={profile}
                  summary={host}
                  showsName={host.host !== site || hosts.length > 1}
                />
              ))}
            </div>
            {signedIn && (
              <button type="button" aria-label={`Sign Out of ${site}`} onClick={() => signOut(site)}>
                Sign Out
              </button>
            )}
            <button type="button" aria-label={`Forget ${site}`} onClick={() => forget(site)}>
              Forget
            </button>
          </li>
        )}
      </Rows>
      {matching && matching.length > SITES_SHOWN && (
        <p class="help">Search to see the other {count(matching.length - SITES_SHOWN, 'site')}.</p>
      )}
      <div class="split">
        <p class="help">Never kept: Amp's own sites{neverSync.map((host) => `, ${host}`)}.</p>
        <button type="button" onClick={() => openDialog(<NeverSyncDialog profile={profile} />)}>
          Exclude Hosts
        </button>
      </div>
    </>
  );
}

/** Edits a profile's never-sync hosts (X3). */
function NeverSyncDialog({ profile }: { profile: Profile }) {
  const [hosts, setHosts] = useState(profile.neverSync.join('\n'));
  const save = () => api.updateProfile(profile.id, { neverSync: hosts.split(/[\s,]+/).filter(Boolean) });
  return (
    <Dialog title="Excluded hosts" action="Save" onSubmit={save}>
      <p>
        {profile.name} keeps nothing from these hosts or their subdomains. What it holds of them now is erased, and
        online orbs are signed out there. {OFFLINE_ORB_NOTICE}
      </p>
      <label class="field">
        Hosts, one a line
        <textarea
          rows={5}
          placeholder="bank.example"
          spellcheck={false}
          value={hosts}
          onInput={(event) => setHosts(event.currentTarget.value)}
        />
      </label>
    </Dialog>
  );
}
