import { useEffect, useState } from 'preact/hooks';
import { useAccount } from '../lib/account.ts';
import { count } from '../lib/labels.ts';
import { navigate } from '../lib/router.tsx';

const NOTICES_SHOWN = 3;
const permission = () => (typeof Notification === 'undefined' ? 'denied' : Notification.permission);
const announced = new Map<string, Notification>();

function notify(id: string, title: string, body: string, path: string): void {
  if (announced.has(id) || permission() !== 'granted') return;
  try {
    // With the same tag, several open tabs show one notification.
    const notification = new Notification(title, { body, tag: id });
    announced.set(id, notification);
    notification.onclick = () => {
      focus();
      navigate(path);
    };
  } catch {
    // Chrome on Android allows notifications only from a service worker.
  }
}

/** Shows the open requests to sign in on every page, without blocking it (P12). */
export function RequestNotices({ exceptId }: { exceptId?: string }) {
  const { requests, suggestions } = useAccount();
  const [mayAsk, setMayAsk] = useState(permission() === 'default');
  const [showsAll, setShowsAll] = useState(false);
  useEffect(() => {
    for (const { id, host, profile } of requests)
      notify(id, `Sign in to ${host}`, `A coding agent is waiting, with the profile ${profile}.`, `/requests/${id}`);
    for (const { id, name, threadId } of suggestions)
      notify(id, `New profile ${name}?`, 'A coding agent is waiting for your approval.', `/threads/${threadId}`);
    for (const [id, notification] of announced) {
      if ([...requests, ...suggestions].some((open) => open.id === id)) continue;
      notification.close();
      announced.delete(id);
    }
  }, [requests, suggestions]);

  const others = requests.filter(({ id }) => id !== exceptId);
  if (others.length === 0) return null;
  return (
    <section class="notice requests" aria-label="Requests to sign in" aria-live="polite">
      {others.slice(0, showsAll ? undefined : NOTICES_SHOWN).map(({ id, host, profile, threadIds, reason }) => (
        <div key={id} class="request">
          <div class="grow">
            <p>
              <strong>{host}</strong> needs a sign-in in {profile}. {count(threadIds.length, 'thread')} asked.
            </p>
            {reason && <Reason text={reason} isShort />}
          </div>
          <button
            type="button"
            class="primary"
            aria-label={`Sign In to ${host}`}
            onClick={() => navigate(`/requests/${id}`)}
          >
            Sign In
          </button>
        </div>
      ))}
      {!showsAll && others.length > NOTICES_SHOWN && (
        <button type="button" class="quiet" onClick={() => setShowsAll(true)}>
          Show {others.length - NOTICES_SHOWN} More
        </button>
      )}
      {mayAsk && (
        <button
          type="button"
          class="quiet"
          onClick={() => Notification.requestPermission().then(() => setMayAsk(false))}
        >
          Notify Me in This Browser
        </button>
      )}
    </section>
  );
}

/** A coding agent's text. It is labelled and quoted, so that it cannot pass for ours or for the address. */
export function Reason({ text, isShort = false }: { text: string; isShort?: boolean }) {
  return (
    <p class={isShort ? 'reason clip' : 'reason'}>
      The coding agent says: <q dir="auto">{text}</q>
    </p>
  );
}
