import type { LogEntry } from '../../../shared/client/index.ts';
import { api, useLive } from '../lib/api.ts';
import { dateOf, titleOf } from '../lib/labels.ts';
import { Empty, Rows } from '../ui/states.tsx';

const DEEDS: Record<LogEntry['kind'], string> = {
  used: 'began to use this profile',
  'signed-in': 'signed in to',
  'signed-out': 'signed out of',
  'lost-conflict': "took another orb's sign-in in place of its own on",
  'uncoordinated-renewal': 'renewed a token without coordination on',
  forgot: 'forgot',
  imported: 'imported',
};

/** A profile's activity log (H4). */
export function Activity({ profileId }: { profileId: string }) {
  const live = useLive(() => api.activityLog(profileId), profileId);
  return (
    <Rows live={live} label="Activity" none={<Empty title="Nothing has happened yet" />}>
      {({ at, kind, site, threadId, threadTitle }, index) => (
        <li key={index} class="wrapping">
          <p class="grow">
            <strong>{threadId ? titleOf({ title: threadTitle }) : 'You'}</strong> {DEEDS[kind]}{' '}
            {site && <strong>{site}</strong>}
          </p>
          <time class="help" dateTime={at}>
            {dateOf(at)}
          </time>
        </li>
      )}
    </Rows>
  );
}
