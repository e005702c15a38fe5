import type { ComponentChildren } from 'preact';
import { useRef } from 'preact/hooks';
import type { SignInRequest, Thread } from '../../../shared/client/index.ts';
import { Desktop } from '../desktop/desktop.tsx';
import { useAccount } from '../lib/account.ts';
import { api, attempt, useLive } from '../lib/api.ts';
import { titleOf } from '../lib/labels.ts';
import { Link, useTitle } from '../lib/router.tsx';
import { Empty } from '../ui/states.tsx';
import { Reason } from './request-notices.tsx';

interface SignInDesktopProps
  extends Pick<SignInRequest, 'url' | 'profile' | 'profileId'>,
    Partial<Pick<SignInRequest, 'threadIds' | 'tabs'>> {
  children: ComponentChildren;
}

/** An address on the Desktop of a thread that can store a sign-in in the profile. One that asked comes first. */
function SignInDesktop({ url, profile, profileId, threadIds = [], tabs = {}, children }: SignInDesktopProps) {
  const { threads } = useAccount();
  const isFit = (thread: Thread) =>
    thread.profileId === profileId && thread.online && !thread.readOnly && !thread.archived;
  // The choice stays while that thread is fit, so that the Desktop does not change in the middle of a login.
  const chosenId = useRef<string>(undefined);
  const fit = threads.filter(isFit);
  const preferred = [chosenId.current, ...threadIds].flatMap((id) => fit.find((thread) => thread.id === id) ?? []);
  // A guest of a shared thread could watch the password being typed.
  const thread = preferred[0] ?? fit.find(({ wasShared }) => !wasShared);
  chosenId.current = thread?.id;
  const { protocol, host, hostname, pathname, search, hash } = new URL(url);
  useTitle(`Sign in to ${hostname}`);

  return (
    <div class="page wide">
      <div class="sign-in-head">
        <h1>Sign in to {hostname}</h1>
        <p class="address">
          {`${protocol}//`}
          <strong>{host}</strong>
          <span class="clip">{pathname + search + hash}</span>
        </p>
        {children}
        <p class="help">
          Every orb on {profile} gets this sign-in.
          {thread && (
            <>
              {' '}
              This is the Chrome of <bdi>{titleOf(thread)}</bdi>
              {thread.wasShared && ', which has been shared with others'}.
            </>
          )}
        </p>
      </div>
      {thread ? (
        <Desktop
          key={thread.id}
          threadId={thread.id}
          waitingFor="Connecting…"
          startAt={{ url, tabId: tabs[thread.id] }}
        />
      ) : (
        <div class="card">
          <Empty title={`No orb with ${profile} is online`}>
            <p>
              Start a thread with that profile, or run <code>amp-profile open {profile}</code> on your computer. This
              page goes on when one connects.
            </p>
          </Empty>
        </div>
      )}
    </div>
  );
}

/** Where the link of a request leads (P12). */
export function RequestPage({ id }: { id: string }) {
  const request = useAccount().requests.find((each) => each.id === id);
  const answer = (outcome: 'done' | 'declined') => attempt(() => api.answerRequest(id, { outcome }));
  if (!request) {
    return (
      <Empty title="This request has ended" isPage>
        <p>It was answered or has lapsed, and nobody is waiting for it any more.</p>
        <Link to="/">Back to your threads</Link>
      </Empty>
    );
  }
  return (
    <SignInDesktop {...request}>
      {request.reason && <Reason text={request.reason} />}
      <div class="buttons">
        <button type="button" onClick={() => answer('declined')}>
          Decline
        </button>
        <button type="button" class="primary" onClick={() => answer('done')}>
          Done
        </button>
      </div>
    </SignInDesktop>
  );
}

/** Where "Sign in again" in Settings leads. It takes only a host that the profile has, so that no link can choose the page. */
export function SignInAgainPage({ route: [profileId = '', host = ''] }: { route: string[] }) {
  const profile = useAccount().profiles.find(({ id }) => id === profileId);
  const { data: sites, error } = useLive(() => api.listSites(profileId), profileId);
  const expiredUrl = sites?.flatMap(({ hosts }) => hosts).find((each) => each.host === host)?.url;
  // The Desktop stays after the sign-in, since the site may have more steps.
  const url = useRef<string>(undefined);
  url.current ??= expiredUrl;
  if (!sites && !error) return null;
  const back = <Link to={`/settings/profiles/${profileId}`}>Back to the profile</Link>;
  if (!profile || !url.current) {
    return (
      <Empty title="That sign-in has not expired" isPage>
        {back}
      </Empty>
    );
  }
  return (
    <SignInDesktop url={url.current} profile={profile.name} profileId={profileId}>
      <p role="status">
        {expiredUrl ? 'The sign-in has expired.' : 'The sign-in has been renewed.'} {back}
      </p>
    </SignInDesktop>
  );
}
