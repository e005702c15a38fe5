import { useState } from 'preact/hooks';
import { useAccount } from '../lib/account.ts';
import { api, attempt } from '../lib/api.ts';
import { navigate } from '../lib/router.tsx';
import { profileChoices } from '../profiles/profile-actions.tsx';
import { Icon } from '../ui/icon.tsx';
import { Menu } from '../ui/menu.tsx';
import { rememberOrbToken } from './orb-tokens.ts';

export function Composer() {
  const { profiles, settings } = useAccount();
  const [title, setTitle] = useState('');
  const [isBusy, setBusy] = useState(false);
  // A choice takes effect at once, before the server has stored it (P7).
  const [picked, setPicked] = useState<string | null>();
  const remembered = profiles.find(({ id }) => id === settings.lastProfileId)?.id ?? null;
  const profileId = !settings.profilesEnabled ? null : picked === undefined ? remembered : picked;
  const name = profileId ? profiles.find(({ id }) => id === profileId)?.name : 'No Profile';

  const choose = (lastProfileId: string | null) => {
    setPicked(lastProfileId);
    void attempt(() => api.updateSettings({ lastProfileId }));
  };
  const submit = async (event: Event) => {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    await attempt(async () => {
      const { id, orbToken } = await api.createThread({ title: title.replace(/\s+/g, ' ').trim(), profile: profileId });
      rememberOrbToken(id, orbToken);
      navigate(`/threads/${id}`);
    });
    setBusy(false);
  };

  return (
    <form class="card composer" onSubmit={submit} aria-label="New thread">
      <input
        aria-label="Thread title"
        placeholder="What is the next thread about?"
        maxLength={200}
        value={title}
        onInput={(event) => setTitle(event.currentTarget.value)}
      />
      <div class="composer-foot">
        {settings.profilesEnabled && (
          <>
            <Menu
              label="Thread options"
              align="left"
              items={[{ label: 'Profile', detail: name, items: profileChoices(profiles, profileId, choose) }]}
            >
              <Icon name="column" />
            </Menu>
            <span class="chip">
              <Icon name="person" />
              <span class="clip">{name}</span>
            </span>
          </>
        )}
        <button type="submit" class="primary" aria-busy={isBusy}>
          New Thread
        </button>
      </div>
    </form>
  );
}
