import type { ComponentChildren } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { MAX_PASTE_LENGTH, type ViewerMessage } from '../../../shared/protocol/desktop.ts';
import { useObservable } from '../lib/observable.ts';
import { IconButton } from '../ui/icon.tsx';
import { AddressBar } from './address-bar.tsx';
import { HttpAuthPrompt } from './http-auth.tsx';
import { PageQuestion } from './page-dialog.tsx';
import { PagePicker } from './page-picker.tsx';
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

/** Below this width, a page of desktop size would be too small to read. */
const SMALL_SCREEN_WIDTH = 600;
const CONTROLS_HEIGHT = 200;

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
  const [isFitted, setFitted] = useState(false);
  const lastActiveId = useRef<string | null>(undefined);
  // At each connection: fit the page to a small screen, and return to the tab that was shown before.
  useEffect(() => {
    if (!view) return;
    const width = root.current?.clientWidth ?? SMALL_SCREEN_WIDTH;
    const screen = {
      width: Math.max(200, width),
      height: Math.min(1200, Math.max(400, innerHeight - CONTROLS_HEIGHT)),
    };
    setFitted(width < SMALL_SCREEN_WIDTH);
    if (width < SMALL_SCREEN_WIDTH) send({ type: 'resize', screen });
    const isFirst = lastActiveId.current === undefined;
    const tab = view.tabs.find(({ id }) => id === (isFirst ? startAt?.tabId : lastActiveId.current));
    if (tab) send({ type: 'select-tab', id: tab.id });
    else if (isFirst && startAt) send({ type: 'open-tab', url: startAt.url });
  }, [!!view]);
  useEffect(() => {
    if (!view) return;
    lastActiveId.current = view.activeId;
    const tab = root.current?.querySelector<HTMLElement>('li.active');
    tab?.parentElement?.scrollTo({ left: tab.offsetLeft - tab.parentElement.offsetLeft - tab.offsetWidth / 2 });
  }, [view?.activeId]);
  const focusPage = () => root.current?.querySelector('textarea')?.focus({ preventScroll: true });
  const sendAndReturn = (message: ViewerMessage) => {
    send(message);
    if (!matchMedia('(pointer: coarse)').matches) focusPage();
  };
  const paste = () =>
    navigator.clipboard.readText().then(
      (text) => sendAndReturn({ type: 'paste', text: text.slice(0, MAX_PASTE_LENGTH) }),
      () => {},
    );
  const openTab = () => {
    send({ type: 'open-tab' });
    address.current?.focus();
  };

  return (
    <section class={isFitted ? 'card desktop fitted' : 'card desktop'} aria-label="Desktop" ref={root}>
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
        {view?.loading ? (
          <IconButton icon="close" label="Stop" onClick={() => send({ type: 'go', to: 'stop' })} />
        ) : (
          <IconButton
            icon="reload"
            label="Reload"
            disabled={!view}
            onClick={() => send({ type: 'go', to: 'reload' })}
          />
        )}
        <AddressBar url={view && (view.loading ?? active?.url ?? '')} field={address} onGo={sendAndReturn} />
      </div>
      {active?.isOutsideProfile && (
        <p class="notice" role="status">
          A tool opened this tab outside the profile, so a sign-in here is not kept. Open a new tab to sign in.
        </p>
      )}
      <div class="stage" aria-busy={!!view?.loading}>
        <Screen session={session} onLeave={() => address.current?.focus()} />
        {view?.dialog && (
          <PageQuestion
            key={JSON.stringify(view.dialog)}
            dialog={view.dialog}
            onAnswer={(accept, text) => sendAndReturn({ type: 'answer', accept, text })}
          />
        )}
        {view?.picker && <PagePicker picker={view.picker} onPick={(value) => sendAndReturn({ type: 'pick', value })} />}
        {view?.challenge && (
          <HttpAuthPrompt
            key={view.challenge.id}
            challenge={view.challenge}
            onAnswer={(credentials) => sendAndReturn({ type: 'authenticate', credentials })}
          />
        )}
        {view?.hasCrashed && (
          <p class="veil solid" role="status">
            This tab has crashed. Reload it, or close it.
          </p>
        )}
        {!view && (
          <p class="veil solid" role="status">
            {state.is === 'ended'
              ? state.reason
              : state.is === 'silent'
                ? 'The orb is not answering. Waiting for it…'
                : waitingFor}
          </p>
        )}
      </div>
      {view && (
        <div class="hint">
          <p class="grow">Click the page to type in it. F6 gives the keyboard back.</p>
          {isSecureContext && (
            <>
              <button type="button" class="quiet" onClick={() => session.copy()}>
                Copy
              </button>
              <button type="button" class="quiet" onClick={paste}>
                Paste
              </button>
            </>
          )}
        </div>
      )}
    </section>
  );
}
