import type { Profile } from '../../../shared/client/index.ts';
import { STATE_LABELS, TAB_ONLY_NOTE } from '../../../shared/client/sign-in-labels.ts';
import type { HostSummary } from '../../../shared/protocol/profiles.ts';
import { count, dateOf } from '../lib/labels.ts';
import { navigate } from '../lib/router.tsx';

const TONES = { signed_in: 'good', unknown: 'idle', tab_only: 'busy', expired: 'busy', signed_out: 'idle' };

interface Props {
  profile: Profile;
  summary: HostSummary;
  showsName: boolean;
}

/** One host's sign-in in a profile's list of sites (H6). */
export function HostState({ profile, summary: { host, state, workedAt, passwords }, showsName }: Props) {
  const label = STATE_LABELS[state];
  const details = [workedAt && `Last worked ${dateOf(workedAt)}`, passwords > 0 && count(passwords, 'saved password')];
  return (
    <div class="host-state">
      <span class={`status ${TONES[state]}`}>
        {showsName ? `${host}: ${label}` : label.charAt(0).toUpperCase() + label.slice(1)}
      </span>
      {details.some(Boolean) && <span class="help">{details.filter(Boolean).join(' · ')}</span>}
      {state === 'expired' && (
        <button
          type="button"
          aria-label={`Sign in again to ${host}`}
          onClick={() => navigate(`/sign-in-again/${profile.id}/${host}`)}
        >
          Sign in again
        </button>
      )}
      {state === 'tab_only' && <span class="help">{TAB_ONLY_NOTE}</span>}
    </div>
  );
}
