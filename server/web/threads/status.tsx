import type { Thread } from '../../../shared/client/index.ts';
import { leftProfiles } from '../lib/labels.ts';

function statusOf(thread: Thread): [label: string, tone: 'good' | 'busy' | 'idle'] {
  if (thread.archived) return ['Archived', 'idle'];
  if (!thread.online) return ['Offline', 'idle'];
  if (thread.clearing) return ['Clearing', 'busy'];
  return thread.ready ? ['Ready', 'good'] : ['Starting', 'busy'];
}

export function ThreadFacts({ thread, showProfile }: { thread: Thread; showProfile: boolean }) {
  const [label, tone] = statusOf(thread);
  return (
    <p class="facts">
      <span class={`status ${tone}`}>{label}</span>
      {showProfile && (thread.profile || !thread.clearing) && <span>{thread.profile ?? 'No Profile'}</span>}
      {thread.clearing && <span class="badge">May still hold {leftProfiles(thread, showProfile)}</span>}
      {thread.readOnly && <span class="badge">{thread.renew ? 'Read-only with renewals' : 'Read-only'}</span>}
      {thread.multiplayer && <span class="badge">Multiplayer</span>}
    </p>
  );
}
