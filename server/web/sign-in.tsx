import { useEffect, useState } from 'preact/hooks';
import { api, messageOf } from './lib/api.ts';
import { navigate, useTitle } from './lib/router.tsx';
import { CopyBox } from './ui/copy-box.tsx';
import { Empty, Loading } from './ui/states.tsx';

/** The secret is in the URL's fragment, so a chat preview that fetches the link does not consume it (X7). */
export function SignIn() {
  const [failure, setFailure] = useState<string>();
  useEffect(() => {
    const signIn = () => {
      const body = JSON.stringify({ token: location.hash.slice(1) });
      history.replaceState(null, '', location.pathname);
      api.send('/v1/session', { method: 'POST', body, headers: { 'content-type': 'application/json' } }).then(
        () => navigate('/', { replace: true }),
        // Someone who opens their link a second time is still signed in from the first.
        (error) =>
          api.me().then(
            () => navigate('/', { replace: true }),
            () => setFailure(messageOf(error)),
          ),
      );
    };
    signIn();
    addEventListener('hashchange', signIn);
    return () => removeEventListener('hashchange', signIn);
  }, []);

  if (failure) return <SignedOut failure={failure} />;
  return (
    <main class="alone">
      <Loading />
    </main>
  );
}

export function SignedOut({ failure }: { failure?: string }) {
  useTitle('Sign in');
  return (
    <main class="alone">
      <img src="/assets/icon.svg" alt="" width="44" height="44" />
      <Empty title="Sign in with a link" isPage>
        {failure && (
          <p class="error" role="alert">
            {failure.replace(/;.*`.*/, '.')}
          </p>
        )}
        <p>There are no passwords here. Whoever runs this server can print a one-time link for you:</p>
        <CopyBox label="Command" text="amp-profile-server user link <name>" />
      </Empty>
    </main>
  );
}
