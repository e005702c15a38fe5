import type { Profile, Thread } from '../../../shared/client/index.ts';
import { offlineNote } from '../../../shared/client/offline-orbs.ts';
import { api, attempt } from '../lib/api.ts';
import { count, signedInTo } from '../lib/labels.ts';
import { confirmThen, openDialog } from '../ui/dialog.tsx';
import type { MenuEntry } from '../ui/menu.tsx';
import { NameDialog } from '../ui/name-dialog.tsx';

export function askForNewProfile(onCreated?: (profile: Profile) => unknown): void {
  const create = async (name: string) => {
    const profile = await api.createProfile({ name });
    onCreated?.(profile);
  };
  openDialog(
    <NameDialog title="New profile" action="Create" onSubmit={create}>
      A profile keeps the sign-ins that its threads share. It starts out empty.
    </NameDialog>,
  );
}

/** The profiles to choose from, the current one first, then New Profile and No Profile (U3, U5). */
export function profileChoices(
  profiles: Profile[],
  currentId: string | null,
  choose: (id: string | null) => void,
): MenuEntry[] {
  const ordered = [...profiles].sort((a, b) => +(b.id === currentId) - +(a.id === currentId));
  const role = 'menuitemradio';
  return [
    ...ordered.map((profile): MenuEntry => {
      const { id, name } = profile;
      return { label: name, detail: signedInTo(profile), role, checked: id === currentId, onSelect: () => choose(id) };
    }),
    {
      label: 'New Profile',
      startsGroup: profiles.length > 0,
      onSelect: () => askForNewProfile(({ id }) => choose(id)),
    },
    { label: 'No Profile', role, checked: currentId === null, onSelect: () => choose(null) },
  ];
}

export function threadProfileChoices(profiles: Profile[], thread: Thread): MenuEntry[] {
  return profileChoices(profiles, thread.profileId, (profile) =>
    attempt(() => api.updateThread(thread.id, { profile })),
  );
}

/** Turning Allow in Multiplayer off restarts the shared threads that use the profile (G3), so it asks first. */
export function setAllowMultiplayer(profile: Profile, threads: Thread[], allowMultiplayer: boolean): void {
  const update = () => api.updateProfile(profile.id, { allowMultiplayer });
  const shared = threads.filter(({ profileId, wasShared }) => profileId === profile.id && wasShared);
  if (allowMultiplayer || shared.length === 0) void attempt(update);
  else {
    const consequence = `${count(shared.length, 'shared thread')} will restart with no profile.${offlineNote(shared, profile.id)} Whatever a guest has already copied cannot be recalled, so sign out of any site that matters.`;
    confirmThen(`Keep ${profile.name} out of multiplayer?`, consequence, 'Turn Off', update);
  }
}
