import { useAccount } from '../lib/account.ts';
import { signedInTo } from '../lib/labels.ts';
import { Link, useTitle } from '../lib/router.tsx';
import { openDialog } from '../ui/dialog.tsx';
import { Empty } from '../ui/states.tsx';
import { Activity } from './activity.tsx';
import { ProfileMenu, ProfileToggles } from './profile-controls.tsx';
import { Sites } from './sites.tsx';
import { NewTokenButton, Tokens } from './tokens.tsx';
import { ExportDialog, ImportDialog } from './transfer-dialogs.tsx';

export function ProfilePage({ id, tab }: { id: string; tab?: string }) {
  const profile = useAccount().profiles.find((candidate) => candidate.id === id);
  useTitle(profile?.name ?? 'Profiles');
  if (!profile) {
    return (
      <Empty title="There is no such profile" isPage>
        <Link to="/settings/profiles">Back to your profiles</Link>
      </Empty>
    );
  }
  const base = `/settings/profiles/${id}`;
  const tokens = (
    <>
      <div class="split">
        <p class="help">Enrol tokens that can reach this profile.</p>
        <NewTokenButton profileId={id} />
      </div>
      <Tokens profile={profile} />
    </>
  );
  return (
    <>
      <div class="page-head">
        <div class="grow">
          <h1 class="clip">{profile.name}</h1>
          <p class="help sentence">{signedInTo(profile)}</p>
        </div>
        <button type="button" onClick={() => openDialog(<ImportDialog profile={profile} />)}>
          Import
        </button>
        <button type="button" onClick={() => openDialog(<ExportDialog profile={profile} />)}>
          Export
        </button>
        <ProfileMenu profile={profile} />
      </div>
      <div class="card padded">
        <ProfileToggles profile={profile} explained />
      </div>
      <nav class="tabs" aria-label="Profile">
        <Link to={base}>Sites</Link>
        <Link to={`${base}/activity`}>Activity</Link>
        <Link to={`${base}/tokens`}>Tokens</Link>
      </nav>
      {tab === 'tokens' ? tokens : tab === 'activity' ? <Activity profileId={id} /> : <Sites profile={profile} />}
    </>
  );
}
