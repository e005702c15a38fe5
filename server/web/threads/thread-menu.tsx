import { useState } from 'preact/hooks';
import { ServiceError, type Thread } from '../../../shared/client/index.ts';
import { useAccount } from '../lib/account.ts';
import { api, attempt } from '../lib/api.ts';
import { choiceOf, titleOf } from '../lib/labels.ts';
import { navigate } from '../lib/router.tsx';
import { threadProfileChoices } from '../profiles/profile-actions.tsx';
import { confirmThen, Dialog, openDialog } from '../ui/dialog.tsx';
import { Icon } from '../ui/icon.tsx';
import { Menu, type MenuEntry } from '../ui/menu.tsx';
import { rememberOrbToken } from './orb-tokens.ts';

/** Describes what happens to the orb when its thread is deleted or reset (P9, G7). */
function fateOfOrb({ online, readOnly, mayHold }: Thread): string {
  if (online)
    return readOnly ? 'Its orb is wiped.' : 'Its orb saves its last changes to the profile, and is then wiped.';
  if (mayHold.length === 0) return 'Its orb is offline, and is wiped if it connects again.';
  return 'Its orb is offline. It stays signed in until it connects and is wiped, and what it has not yet sent or saved is lost.';
}

/** If the orb needs longer to save than a request can wait, the owner chooses between waiting and discarding. */
function askToEnd(
  thread: Thread,
  title: string,
  consequence: string,
  action: string,
  end: (discard: boolean) => Promise<void>,
): void {
  confirmThen(title, `${fateOfOrb(thread)} ${consequence}`, action, () =>
    end(false).catch((error) => {
      if (!(error instanceof ServiceError && error.code === 'profile_clearing')) throw error;
      const choice = 'The thread is archived meanwhile. Cancel and try again later, or lose what is not saved yet.';
      confirmThen('The orb is still saving', choice, `${action} Anyway`, () => end(true));
    }),
  );
}

export function askToReset(thread: Thread): void {
  const consequence = 'You declare it gone for good: its token stops working, and you get a new one for a fresh orb.';
  askToEnd(thread, 'Reset this orb?', consequence, 'Reset', async (discard) => {
    rememberOrbToken(thread.id, (await api.resetThread(thread.id, { discard })).orbToken);
    navigate(`/threads/${thread.id}`);
  });
}

function askToDelete(thread: Thread): void {
  askToEnd(thread, `Delete “${titleOf(thread)}”?`, 'Its token stops working.', 'Delete', async (discard) => {
    await api.deleteThread(thread.id, { discard });
    navigate('/');
  });
}

function RenameDialog({ thread }: { thread: Thread }) {
  const [title, setTitle] = useState(thread.title ?? '');
  return (
    <Dialog
      title="Rename this thread"
      action="Rename"
      onSubmit={() => api.updateThread(thread.id, { title: title.trim() })}
    >
      <label class="field">
        Title
        <input value={title} maxLength={200} onInput={(event) => setTitle(event.currentTarget.value)} />
      </label>
    </Dialog>
  );
}

export function ThreadMenu({ thread }: { thread: Thread }) {
  const { profiles, settings } = useAccount();
  const { id, readOnly, renew, archived } = thread;
  const profileItems: MenuEntry[] = [
    { label: 'Profile', detail: choiceOf(thread), items: threadProfileChoices(profiles, thread) },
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
    { label: 'Rename', onSelect: () => openDialog(<RenameDialog thread={thread} />) },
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
