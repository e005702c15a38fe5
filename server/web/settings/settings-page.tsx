import { OFFLINE_ORB_NOTICE } from '../../../shared/client/offline-orbs.ts';
import { useAccount } from '../lib/account.ts';
import { api, attempt } from '../lib/api.ts';
import { Link, useTitle } from '../lib/router.tsx';
import { Switch } from '../ui/switch.tsx';
import { ProfilePage } from './profile-page.tsx';
import { ProfilesPage } from './profiles-page.tsx';
import { TokensPage } from './tokens.tsx';

export function SettingsPage({ route: [section = 'profiles', profileId, tab] }: { route: string[] }) {
  const page = () => {
    if (section === 'experimental') return <ExperimentalFeatures />;
    if (section === 'tokens') return <TokensPage />;
    return profileId ? <ProfilePage key={profileId} id={profileId} tab={tab} /> : <ProfilesPage />;
  };
  return (
    <div class="settings">
      <nav aria-label="Settings">
        <Link to="/settings/profiles" isCurrent={section === 'profiles'}>
          Profiles
        </Link>
        <Link to="/settings/tokens">Tokens</Link>
        <Link to="/settings/experimental">Experimental Features</Link>
      </nav>
      <div class="page">{page()}</div>
    </div>
  );
}

/** The page with the Profiles switch (U2). */
function ExperimentalFeatures() {
  const { settings } = useAccount();
  useTitle('Experimental Features');
  return (
    <>
      <h1>Experimental Features</h1>
      <div class="card padded">
        <Switch
          label="Profiles"
          checked={settings.profilesEnabled}
          onChange={(profilesEnabled) => attempt(() => api.updateSettings({ profilesEnabled }))}
        >
          Lets your threads share sign-ins through profiles. While this is off, every online orb runs with no profile.{' '}
          {OFFLINE_ORB_NOTICE} Nothing stored is lost.
        </Switch>
      </div>
    </>
  );
}
