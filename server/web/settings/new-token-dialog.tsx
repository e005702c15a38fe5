import { useState } from 'preact/hooks';
import { useAccount } from '../lib/account.ts';
import { api } from '../lib/api.ts';
import { count } from '../lib/labels.ts';
import { CopyBox } from '../ui/copy-box.tsx';
import { Dialog, openDialog } from '../ui/dialog.tsx';
import { Switch } from '../ui/switch.tsx';

const DAY_SECONDS = 86_400;
/** The option for a user token in the list of profiles. It cannot clash with a profile ID. */
const EVERYTHING = 'user';

export function NewTokenDialog({ profileId = '' }: { profileId?: string }) {
  const { profiles } = useAccount();
  const [label, setLabel] = useState('');
  const [reach, setReach] = useState(profileId);
  const [days, setDays] = useState(90);
  const [readOnly, setReadOnly] = useState(false);
  const [renew, setRenew] = useState(false);
  const limitedTo = profiles.find(({ id }) => id === reach);

  const create = async () => {
    const scope =
      reach === EVERYTHING
        ? ({ kind: 'user' } as const)
        : { profile: reach || undefined, readOnly, renew: readOnly && renew };
    const { token } = await api.createToken({ ...scope, label, expiresInSeconds: days * DAY_SECONDS || undefined });
    openDialog(
      <Dialog title="Copy your token" action="Done" cancel={null}>
        <p>It is shown only now.</p>
        <CopyBox label="Token" text={token} />
      </Dialog>,
    );
  };
  return (
    <Dialog title="New token" action="Create" onSubmit={create}>
      <label class="field">
        Label
        <input
          maxLength={200}
          placeholder="Nightly CI"
          value={label}
          onInput={(event) => setLabel(event.currentTarget.value)}
        />
      </label>
      <label class="field">
        Access
        <select value={reach} onChange={(event) => setReach(event.currentTarget.value)}>
          <option value="">Enrol: any profile that agents may select</option>
          {profiles.map(({ id, name }) => (
            <option key={id} value={id}>
              Enrol: only {name}
            </option>
          ))}
          <option value={EVERYTHING}>User: everything, for your own command line</option>
        </select>
      </label>
      {limitedTo?.allowAgent === false && (
        <p class="notice">It works only once {limitedTo.name} has Allow Agent to Select on.</p>
      )}
      <label class="field">
        Ends
        <select value={days} onChange={(event) => setDays(Number(event.currentTarget.value))}>
          {[1, 7, 90, 365, 0].map((choice) => (
            <option key={choice} value={choice}>
              {choice ? `In ${count(choice, 'day')}` : 'Never'}
            </option>
          ))}
        </select>
      </label>
      {reach !== EVERYTHING && <Switch label="Read-only" checked={readOnly} onChange={setReadOnly} />}
      {reach !== EVERYTHING && readOnly && (
        <Switch label="Hand Back Renewals" checked={renew} onChange={setRenew}>
          When a site replaces a single-use token, the profile gets the new one. Without this, such a request fails.
        </Switch>
      )}
    </Dialog>
  );
}
