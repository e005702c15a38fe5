import { useAccount } from '../lib/account.ts';
import { titleOf } from '../lib/labels.ts';
import { Link, useTitle } from '../lib/router.tsx';
import { Empty, Rows } from '../ui/states.tsx';
import { Composer } from './composer.tsx';
import { ThreadFacts } from './status.tsx';
import { ThreadMenu } from './thread-menu.tsx';

export function ThreadsPage() {
  const { threads, settings } = useAccount();
  useTitle('Threads');
  const data = [...threads].sort((a, b) => +a.archived - +b.archived);
  const none = (
    <Empty title="No threads yet">
      <p>Each thread has an orb with its own Chrome. Threads on the same profile share their sign-ins.</p>
    </Empty>
  );
  return (
    <div class="page">
      <h1>Threads</h1>
      <Composer />
      <Rows live={{ data }} label="Threads" none={none}>
        {(thread) => (
          <li key={thread.id}>
            <div class="grow">
              <Link to={`/threads/${thread.id}`} class="name clip">
                {titleOf(thread)}
              </Link>
              <ThreadFacts thread={thread} showProfile={settings.profilesEnabled} />
            </div>
            <ThreadMenu thread={thread} />
          </li>
        )}
      </Rows>
    </div>
  );
}
