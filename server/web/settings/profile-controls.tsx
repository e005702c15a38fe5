import type { Profile } from '../../../shared/client/index.ts';
import { offlineNote } from '../../../shared/client/offline-orbs.ts';
import { useAccount } from '../lib/account.ts';
import { api, attempt } from '../lib/api.ts';
import { navigate } from '../lib/router.tsx';
import { setAllowMultiplayer } from '../profiles/profile-actions.tsx';
import { confirmThen, openDialog } from '../ui/dialog.tsx';
import { Icon } from '../ui/icon.tsx';
import { Menu, type MenuEntry } from '../ui/menu.tsx';
import { NameDialog } from '../ui/name-dialog.tsx';
import { Switch } from '../ui/switch.tsx';

export function ProfileToggles({ profile, explained }: { profile: Profile; explained?: boolean }) {
  const { threads } = useAccount();
  return (
    <>
      <Switch
        label="Allow Agent to Select"
        checked={profile.allowAgent}
        onChange={(allowAgent) => attempt(() => api.updateProfile(profile.id, { allowAgent }))}
      >
        {explained &&
          'Anything that runs in one of your orbs, or holds an enrol token, can list this profile and switch to it.'}
      </Switch>
      <Switch
        label="Allow in Multiplayer"
        checked={profile.allowMultiplayer}
        onChange={(allowed) => setAllowMultiplayer(profile, threads, allowed)}
      >
        {explained &&
          'Multiplayer threads can use this profile. Everyone in such a thread can use and copy its sign-ins.'}
      </Switch>
    </>
  );
}

export function ProfileMenu({ profile: { id, name } }: { profile: Profile }) {
  const { threads } = useAccount();
  const rename = () =>
    openDialog(
      <NameDialog
        title={`Rename ${name}`}
        initial={name}
        action="Rename"
        onSubmit={(name) => api.updateProfile(id, { name })}
      />,
    );
  const fork = () =>
    openDialog(
      <NameDialog title={`Fork ${name}`} action="Fork" onSubmit={(name) => api.forkProfile(id, { name })}>
        The copy starts with the same sign-ins and then goes its own way.
      </NameDialog>,
    );
  const consequence = `Its sign-ins, passwords, site data and activity are erased, and every online orb that uses it restarts clean.${offlineNote(threads, id)} This cannot be undone.`;
  const erase = () =>
    confirmThen(`Delete ${name}?`, consequence, 'Delete', async () => {
      await api.deleteProfile(id);
      navigate('/settings/profiles', { replace: true });
    });
  const items: MenuEntry[] = [
    { label: 'Rename', onSelect: rename },
    { label: 'Fork', onSelect: fork },
    { label: 'Delete', isDangerous: true, startsGroup: true, onSelect: erase },
  ];
  return (
    <Menu label={`Actions for ${name}`} items={items}>
      <Icon name="row" />
    </Menu>
  );
}
