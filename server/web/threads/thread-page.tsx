import { useRef } from 'preact/hooks';
import type { Thread } from '../../../shared/client/index.ts';
import { Desktop } from '../desktop/desktop.tsx';
import { useAccount } from '../lib/account.ts';
import { choiceOf, signedInTo, titleOf } from '../lib/labels.ts';
import { useObservable } from '../lib/observable.ts';
import { Link, useTitle } from '../lib/router.tsx';
import { setAllowMultiplayer, threadProfileChoices } from '../profiles/profile-actions.tsx';
import { Icon } from '../ui/icon.tsx';
import { Menu } from '../ui/menu.tsx';
import { Empty, Loading } from '../ui/states.tsx';
import { orbTokens } from './orb-tokens.ts';
import { Overview } from './overview.tsx';
import { ThreadFacts } from './status.tsx';
import { ThreadMenu } from './thread-menu.tsx';

export function ThreadPage({ route: [id = '', tab] }: { route: string[] }) {
  const { threads, settings } = useAccount();
  const thread = threads.find((candidate) => candidate.id === id);
  const wasMadeHere = id in useObservable(orbTokens);
  const wasSeen = useRef(false);
  wasSeen.current ||= !!thread;
  useTitle(titleOf(thread));

  if (!thread) {
    if (wasMadeHere && !wasSeen.current) return <Loading />;
    return (
      <Empty title="There is no such thread" isPage>
        <Link to="/">Back to your threads</Link>
      </Empty>
    );
  }
  return (
    <div class={tab === 'desktop' ? 'page wide' : 'page'}>
      <div class="page-head">
        <div class="grow">
          <h1 class="clip">{titleOf(thread)}</h1>
          <ThreadFacts thread={thread} showProfile={settings.profilesEnabled} />
        </div>
        <ThreadMenu thread={thread} />
      </div>
      <nav class="tabs" aria-label="Thread">
        <Link to={`/threads/${id}`}>Overview</Link>
        <Link to={`/threads/${id}/desktop`}>Desktop</Link>
      </nav>
      {tab === 'desktop' ? (
        <Desktop
          threadId={id}
          waitingFor={waitingFor(thread)}
          menu={settings.profilesEnabled && <ProfileMenu thread={thread} />}
        />
      ) : (
        <Overview thread={thread} />
      )}
    </div>
  );
}

function waitingFor({ archived, online, ready }: Thread): string {
  if (archived) return 'This thread is archived. Unarchive it to see its Chrome.';
  if (!online) return 'The orb is offline. Its Chrome shows here as soon as it connects.';
  return ready ? 'Connecting…' : 'Starting Chrome…';
}

/** Shows the current profile with its number of sign-ins, and offers the other profiles (U5). */
function ProfileMenu({ thread }: { thread: Thread }) {
  const { profiles, threads } = useAccount();
  const profile = profiles.find(({ id }) => id === thread.profileId);
  const items = threadProfileChoices(profiles, thread);
  if (profile) {
    items.push({
      label: 'Allow in Multiplayer',
      role: 'menuitemcheckbox',
      checked: profile.allowMultiplayer,
      startsGroup: true,
      onSelect: () => setAllowMultiplayer(profile, threads, !profile.allowMultiplayer),
    });
  }
  return (
    <Menu
      label={`Profile: ${profile ? `${profile.name}, ${signedInTo(profile)}` : choiceOf(thread)}`}
      align="left"
      items={items}
    >
      <Icon name="person" />
      <span class="clip">{choiceOf(thread)}</span>
      <Icon name="down" />
    </Menu>
  );
}
