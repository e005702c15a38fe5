import type { Thread } from '../../../shared/client/index.ts';
import { useAccount } from '../account.ts';
import { api, attempt } from '../api.ts';
import { threadProfileChoices } from '../profile-actions.tsx';
import { navigate } from '../router.tsx';
import { confirmThen } from '../ui/dialog.tsx';
import { Icon } from '../ui/icon.tsx';
import { Menu, type MenuEntry } from '../ui/menu.tsx';
import { titleOf } from '../words.ts';
import { rememberOrbToken } from './orb-tokens.ts';

export function askToReset({ id }: Thread): void {
  const consequence =
    'This declares that the old orb is gone for good. Its token stops working, which wipes it if it connects again, and you get a new token for a fresh orb.';
  confirmThen('Reset this orb?', consequence, 'Reset', async () => {
    rememberOrbToken(id, (await api.resetThread(id)).orbToken);
    navigate(`/threads/${id}`);
  });
}

function askToDelete(thread: Thread): void {
  const consequence = 'Its orb is wiped and its token stops working. The profile keeps everything.';
  confirmThen(`Delete “${titleOf(thread)}”?`, consequence, 'Delete', async () => {
    await api.deleteThread(thread.id);
    navigate('/');
  });
}

export function ThreadMenu({ thread }: { thread: Thread }) {
  const { profiles, settings } = useAccount();
  const { id, readOnly, renew, archived } = thread;
  const profileItems: MenuEntry[] = [
    { label: 'Profile', detail: thread.profile ?? 'No Profile', items: threadProfileChoices(profiles, thread) },
    {
      label: 'Read-only',
      role: 'menuitemcheckbox',
      checked: readOnly,
      onSelect: () => attempt(() => api.updateThread(id, { readOnly: !readOnly })),
    },
  ];
  if (readOnly) {
    profileItems.push({
      label: 'Hand Back Renewals',
      role: 'menuitemcheckbox',
      checked: renew,
      onSelect: () => attempt(() => api.updateThread(id, { renew: !renew })),
    });
  }
  const orbItems = [
    ...(settings.profilesEnabled ? profileItems : []),
    { label: 'Reset', onSelect: () => askToReset(thread) },
  ];
  const items: MenuEntry[] = [
    { label: 'Orb', items: orbItems },
    {
      label: archived ? 'Unarchive' : 'Archive',
      onSelect: () => attempt(() => api.updateThread(id, { archived: !archived })),
    },
    { label: 'Delete', isDangerous: true, startsGroup: true, onSelect: () => askToDelete(thread) },
  ];
  return (
    <Menu label={`Actions for ${titleOf(thread)}`} items={items}>
      <Icon name="row" />
    </Menu>
  );
}
