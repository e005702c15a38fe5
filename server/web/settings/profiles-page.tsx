import type { Profile } from '../../../shared/client/index.ts';
import { useAccount } from '../lib/account.ts';
import { signedInTo } from '../lib/labels.ts';
import { Link, useTitle } from '../lib/router.tsx';
import { askForNewProfile } from '../profiles/profile-actions.tsx';
import { Empty, Rows } from '../ui/states.tsx';
import { ProfileMenu, ProfileToggles } from './profile-controls.tsx';

const SITES_SHOWN = 4;

function summary(profile: Profile): string {
  const { signedInSites: sites } = profile;
  if (sites.length === 0) return signedInTo(profile);
  return `${signedInTo(profile)}: ${sites.slice(0, SITES_SHOWN).join(', ')}${sites.length > SITES_SHOWN ? ', …' : ''}`;
}

/** Lists, creates, renames and deletes profiles (U1). */
export function ProfilesPage() {
  const { profiles, settings } = useAccount();
  useTitle('Profiles');
  const none = (
    <Empty title="No profiles yet">
      <p>Make one, sign in to a site in any thread that uses it, and every other such thread is signed in too.</p>
    </Empty>
  );
  return (
    <>
      <div class="page-head">
        <h1 class="grow">Profiles</h1>
        <button type="button" class="primary" onClick={() => askForNewProfile()}>
          New Profile
        </button>
      </div>
      {!settings.profilesEnabled && (
        <p class="notice">
          No thread uses these while Profiles is off in <Link to="/settings/experimental">Experimental Features</Link>.
        </p>
      )}
      <Rows live={{ data: profiles }} label="Profiles" none={none}>
        {(profile) => (
          <li key={profile.id} class="profile">
            <div class="grow">
              <Link to={`/settings/profiles/${profile.id}`} class="name clip">
                {profile.name}
              </Link>
              <p class="help sentence">{summary(profile)}</p>
              <div class="toggles">
                <ProfileToggles profile={profile} />
              </div>
            </div>
            <ProfileMenu profile={profile} />
          </li>
        )}
      </Rows>
    </>
  );
}
