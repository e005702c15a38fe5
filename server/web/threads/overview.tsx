import { useEffect, useState } from 'preact/hooks';
import type { Thread } from '../../../shared/client/index.ts';
import { useAccount } from '../lib/account.ts';
import { api, attempt, messageOf, refresh } from '../lib/api.ts';
import { dateOf, leftProfiles } from '../lib/labels.ts';
import { useObservable } from '../lib/observable.ts';
import { Link } from '../lib/router.tsx';
import { CopyBox } from '../ui/copy-box.tsx';
import { Dialog, openDialog } from '../ui/dialog.tsx';
import { Switch } from '../ui/switch.tsx';
import { orbTokens } from './orb-tokens.ts';
import { askToReset } from './thread-menu.tsx';

export function Overview({ thread }: { thread: Thread }) {
  return (
    <>
      <section class="card padded">
        <h2>Orb</h2>
        {thread.clearing && <Clearing thread={thread} />}
        <Orb thread={thread} />
      </section>
      <section class="card padded">
        <h2>Sharing</h2>
        <Multiplayer thread={thread} />
        <div class="split">
          <p class="help">A Desktop link lets someone use this Chrome, with its sign-ins, for half an hour.</p>
          <button type="button" onClick={() => attempt(() => showDesktopLink(thread))}>
            Make Desktop Link
          </button>
        </div>
      </section>
    </>
  );
}

function Clearing({ thread }: { thread: Thread }) {
  const left = <strong>{leftProfiles(thread, useAccount().settings.profilesEnabled)}</strong>;
  if (thread.online) return <p>The orb has not yet confirmed that it has removed {left}.</p>;
  return <p>The orb is offline and may still hold {left}. Its Chrome stays signed in until the orb connects.</p>;
}

function Orb({ thread }: { thread: Thread }) {
  const token = useObservable(orbTokens)[thread.id];
  if (thread.archived)
    return (
      <p>This thread is archived, and its token is suspended.{!thread.clearing && ' Its orb holds no profile.'}</p>
    );
  if (thread.online) {
    if (!thread.ready) return thread.clearing ? null : <p>The orb is connected and is starting Chrome.</p>;
    return (
      <p>
        Chrome is running with {thread.appliedProfile ? <strong>{thread.appliedProfile}</strong> : 'no profile'}.{' '}
        <Link to={`/threads/${thread.id}/desktop`}>Open it</Link> to sign in to a site by hand.
      </p>
    );
  }
  if (token) {
    return (
      <>
        <p>Run this in the orb to attach it. The token is shown only until you reload this page.</p>
        <CopyBox
          label="Command"
          text={`AMP_PROFILE_URL=${api.url} AMP_PROFILE_TOKEN=${token} amp-profile agent --detach`}
        />
      </>
    );
  }
  return (
    <div class="split">
      <p>The orb is offline, and catches up when it wakes. To attach another one, reset it.</p>
      <button type="button" onClick={() => askToReset(thread)}>
        Reset
      </button>
    </div>
  );
}

/** The multiplayer switch. It explains in advance why the guard would refuse, but the server decides (U3). */
function Multiplayer({ thread }: { thread: Thread }) {
  const profile = useAccount().profiles.find(({ id }) => id === thread.profileId);
  const [refusal, setRefusal] = useState<string>();
  useEffect(() => setRefusal(undefined), [thread.profileId, thread.clearing, profile?.allowMultiplayer]);
  const change = (multiplayer: boolean) => {
    setRefusal(undefined);
    api.updateThread(thread.id, { multiplayer }).then(refresh, (error) => setRefusal(messageOf(error)));
  };

  const explain = () => {
    if (thread.multiplayer) return 'Anyone in this thread can use its orb and every sign-in there.';
    if (profile && !profile.allowMultiplayer)
      return `Not available while the thread uses ${profile.name}, which does not allow multiplayer.`;
    if (thread.clearing) return 'Waiting for the orb to confirm that its last profile is gone.';
    if (thread.wasShared) return 'Until you reset its orb, this thread takes only profiles that allow multiplayer.';
    return 'Lets others into this thread. Its orb then takes only profiles that allow multiplayer, until you reset it.';
  };
  return (
    <Switch label="Multiplayer" checked={thread.multiplayer} onChange={change}>
      {refusal ? (
        <p class="error" role="alert">
          {refusal}
        </p>
      ) : (
        explain()
      )}
    </Switch>
  );
}

async function showDesktopLink(thread: Thread): Promise<void> {
  const { url, expiresAt } = await api.desktopLink(thread.id);
  openDialog(
    <Dialog title="Desktop link" action="Done" cancel={null}>
      <p>It works until {dateOf(expiresAt)}, or until the thread's profile changes.</p>
      <CopyBox label="Link" text={url} />
    </Dialog>,
  );
}
