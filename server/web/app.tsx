import { useEffect } from 'preact/hooks';
import { AccountContext, fetchAccount } from './lib/account.ts';
import {
  api,
  attempt,
  followChanges,
  isOffline,
  isSignedOut,
  messageOf,
  problem,
  refresh,
  useLive,
} from './lib/api.ts';
import { useObservable } from './lib/observable.ts';
import { currentPath, Link } from './lib/router.tsx';
import { SuggestionDialog } from './profiles/suggestion-dialog.tsx';
import { RequestNotices } from './requests/request-notices.tsx';
import { RequestPage, SignInAgainPage } from './requests/sign-in-pages.tsx';
import { SettingsPage } from './settings/settings-page.tsx';
import { SignedOut, SignIn } from './sign-in.tsx';
import { ThreadPage } from './threads/thread-page.tsx';
import { ThreadsPage } from './threads/threads-page.tsx';
import { DialogHost } from './ui/dialog.tsx';
import { IconButton } from './ui/icon.tsx';
import { Menu } from './ui/menu.tsx';
import { Empty, Loading } from './ui/states.tsx';

export function App() {
  const path = useObservable(currentPath);
  return path === '/sign-in' ? <SignIn /> : <SignedIn path={path} />;
}

function SignedIn({ path }: { path: string }) {
  const { data: account, error } = useLive(fetchAccount);
  const isOut = isSignedOut(error);
  useEffect(() => (isOut ? undefined : followChanges()), [isOut]);
  useEffect(() => problem.set(null), [path]);

  if (isOut) return <SignedOut />;
  if (!account) {
    return (
      <main class="alone">
        {error ? (
          <Empty title="Your profiles could not be loaded" isPage>
            <p role="alert">{messageOf(error)}</p>
            <button type="button" onClick={refresh}>
              Try again
            </button>
          </Empty>
        ) : (
          <Loading />
        )}
      </main>
    );
  }

  const [, section, ...rest] = path.split('/');
  const [suggestion] = account.suggestions;
  const signOut = () => attempt(() => api.send('/v1/session', { method: 'DELETE' }));
  return (
    <AccountContext.Provider value={account}>
      <header class="top">
        <Link to="/" class="brand" isCurrent={false}>
          <img src="/assets/icon.svg" alt="" width="24" height="24" />
          <span>amp-profile</span>
        </Link>
        <nav aria-label="Main">
          <Link to="/" isCurrent={section !== 'settings'}>
            Threads
          </Link>
          <Link to="/settings/profiles" isCurrent={section === 'settings'}>
            Settings
          </Link>
        </nav>
        <Menu label={`Account: ${account.userName}`} items={[{ label: 'Sign Out', onSelect: signOut }]}>
          <span class="clip">{account.userName}</span>
        </Menu>
      </header>
      <main>
        <Notices error={error} />
        <RequestNotices exceptId={section === 'requests' ? rest[0] : undefined} />
        {suggestion && <SuggestionDialog key={suggestion.id} suggestion={suggestion} />}
        {section === 'settings' ? (
          <SettingsPage route={rest} />
        ) : section === 'threads' ? (
          <ThreadPage key={rest[0]} route={rest} />
        ) : section === 'requests' ? (
          <RequestPage key={rest[0]} id={rest[0] ?? ''} />
        ) : section === 'sign-in-again' ? (
          <SignInAgainPage key={path} route={rest} />
        ) : (
          <ThreadsPage />
        )}
      </main>
      <DialogHost />
    </AccountContext.Provider>
  );
}

function Notices({ error }: { error: unknown }) {
  const offline = useObservable(isOffline);
  const message = useObservable(problem);
  return (
    <>
      {(offline || !!error) && (
        <p class="notice" role="status">
          {offline ? 'The server is out of reach. This page catches up as soon as it is back.' : messageOf(error)}
        </p>
      )}
      {message && (
        <div class="toast" role="alert">
          <p>{message}</p>
          <IconButton icon="close" label="Dismiss" onClick={() => problem.set(null)} />
        </div>
      )}
    </>
  );
}
