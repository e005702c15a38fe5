import type { Suggestion } from '../../../shared/client/index.ts';
import { useAccount } from '../lib/account.ts';
import { api, attempt } from '../lib/api.ts';
import { titleOf } from '../lib/labels.ts';
import { NameDialog } from '../ui/name-dialog.tsx';

/** Lets the owner approve, rename or decline a profile that an orb suggested (P6). */
export function SuggestionDialog({ suggestion }: { suggestion: Suggestion }) {
  const thread = useAccount().threads.find(({ id }) => id === suggestion.threadId);
  return (
    <NameDialog
      title="Create a profile for this thread?"
      initial={suggestion.name}
      action="Approve"
      cancel="Decline"
      isUnasked
      onSubmit={(name) => api.answerSuggestion(suggestion.id, { approve: true, name })}
      onCancel={() => attempt(() => api.answerSuggestion(suggestion.id, { approve: false }))}
    >
      The coding agent in <strong>{titleOf(thread)}</strong> suggests a new profile. If you approve, that thread
      switches to it, and agents in your other threads can select it too. It stays out of multiplayer threads.
    </NameDialog>
  );
}
