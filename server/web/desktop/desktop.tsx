import type { ComponentChildren } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { useObservable } from '../lib/observable.ts';
import { IconButton } from '../ui/icon.tsx';
import { AddressBar } from './address-bar.tsx';
import { PageQuestion } from './page-dialog.tsx';
import { Screen } from './screen.tsx';
import { DesktopSession } from './session.ts';

interface DesktopProps {
  threadId: string;
  linkToken?: string;
  /** The text to show until the first frame arrives. */
  waitingFor: string;
  /** At the left of the toolbar. */
  menu?: ComponentChildren;
  /** The tab to show first. If it is gone, the address is opened in a new one. */
  startAt?: { url: string; tabId?: string };
}

const nameOf = ({ title, url }: { title: string; url: string }) =>
  url === 'about:blank' ? 'New tab' : title || url || 'Loading…';

/** Shows and drives an orb's Chrome (U4). */
export function Desktop({ threadId, linkToken, waitingFor, menu, startAt }: DesktopProps) {
  const session = useMemo(() => new DesktopSession(threadId, linkToken), [threadId, linkToken]);
  useEffect(() => session.start(), [session]);
  const state = useObservable(session.state);
  const root = useRef<HTMLElement>(null);
  const address = useRef<HTMLInputElement>(null);
  const { send } = session;
  const view = state.is === 'live' ? state.view : undefined;
  const active = view?.tabs.find(({ id }) => id === view.activeId);
  const hasStarted = useRef(false);
  useEffect(() => {
    if (!view || !startAt || hasStarted.current) return;
    hasStarted.current = true;
    const tab = view.tabs.find(({ id }) => id === startAt.tabId);
    send(tab ? { type: 'select-tab', id: tab.id } : { type: 'open-tab', url: startAt.url });
  }, [!!view]);
  const focusPage = () => root.current?.querySelector('textarea')?.focus({ preventScroll: true });
  const openTab = () => {
    send({ type: 'open-tab' });
    address.current?.focus();
  };

  return (
    <section class="card desktop" aria-label="Desktop" ref={root}>
      <div class="tab-strip">
        <ul aria-label="Tabs">
          {view?.tabs.map((tab) => (
            <li key={tab.id} class={tab === active ? 'active' : undefined}>
              <button
                type="button"
                class="quiet"
                aria-current={tab === active}
                onClick={() => send({ type: 'select-tab', id: tab.id })}
              >
                <span class="clip">{nameOf(tab)}</span>
              </button>
              <IconButton
                icon="close"
                label={`Close ${nameOf(tab)}`}
                onClick={() => send({ type: 'close-tab', id: tab.id })}
              />
            </li>
          ))}
        </ul>
        <IconButton icon="plus" label="Open a tab" disabled={!view} onClick={openTab} />
      </div>
      <div class="toolbar">
        {menu}
        <IconButton icon="back" label="Back" disabled={!view} onClick={() => send({ type: 'go', to: 'back' })} />
        <IconButton
          icon="forward"
          label="Forward"
          disabled={!view}
          onClick={() => send({ type: 'go', to: 'forward' })}
        />
        <IconButton icon="reload" label="Reload" disabled={!view} onClick={() => send({ type: 'go', to: 'reload' })} />
        <AddressBar
          url={view && (active?.url ?? '')}
          field={address}
          onGo={(message) => {
            send(message);
            focusPage();
          }}
        />
      </div>
      <div class="stage">
        <Screen session={session} onLeave={() => address.current?.focus()} />
        {view?.dialog && (
          <PageQuestion
            key={JSON.stringify(view.dialog)}
            dialog={view.dialog}
            onAnswer={(accept, text) => {
              send({ type: 'answer', accept, text });
              focusPage();
            }}
          />
        )}
        {!view && (
          <p class="veil solid" role="status">
            {state.is === 'ended' ? state.reason : waitingFor}
          </p>
        )}
      </div>
      {view && <p class="hint">Click the page to type in it. F6 gives the keyboard back.</p>}
    </section>
  );
}
