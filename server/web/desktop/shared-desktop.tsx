import { useTitle } from '../lib/router.tsx';
import { Empty } from '../ui/states.tsx';
import { Desktop } from './desktop.tsx';

/** The page of a desktop link. Any site may frame it, so it never connects without the link's token. */
export function SharedDesktop({ threadId }: { threadId: string }) {
  useTitle('Desktop');
  const token = /^#(apd_[\w-]+)$/.exec(location.hash)?.[1];
  return token ? (
    <main class="embedded">
      <h1 class="unseen">Desktop</h1>
      <Desktop threadId={threadId} linkToken={token} waitingFor="Waiting for the orb's Chrome…" />
    </main>
  ) : (
    <main class="alone">
      <Empty title="This link is not complete" isPage>
        <p>Copy all of it, or ask for a new one.</p>
      </Empty>
    </main>
  );
}
