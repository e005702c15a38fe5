import type { CDPSession, Protocol } from 'puppeteer-core';
import type { PageDialog, ViewerMessage } from '../../shared/protocol/desktop.ts';
import { dispatch, type Input } from './input.ts';

export type TabCommand = Input | Extract<ViewerMessage, { type: 'navigate' | 'go' | 'answer' }>;

const SCREENCAST = { format: 'jpeg', quality: 70, maxWidth: 1920, maxHeight: 1200 } as const;
const MAX_DIALOG_LENGTH = 10_000;

export interface TabListener {
  onFrame(tab: Tab, base64: string): void;
  onDialog(): void;
}

/** One page, as a viewer sees and drives it. A page that shows a dialog answers nothing, so no command waits for another. */
export class Tab {
  dialog: PageDialog | null = null;
  private size = { width: 0, height: 0 };

  constructor(
    private readonly session: CDPSession,
    listener: TabListener,
  ) {
    session.on('Page.screencastFrame', ({ data, metadata, sessionId }) => {
      this.size = { width: metadata.deviceWidth, height: metadata.deviceHeight };
      listener.onFrame(this, data);
      unawaited(session.send('Page.screencastFrameAck', { sessionId }));
    });
    const show = (opened?: Protocol.Page.JavascriptDialogOpeningEvent) => {
      const [message = '', defaultText = ''] = [opened?.message, opened?.defaultPrompt].map((text) =>
        text?.slice(0, MAX_DIALOG_LENGTH),
      );
      this.dialog = opened ? { kind: opened.type, message, defaultText } : null;
      listener.onDialog();
    };
    session.on('Page.javascriptDialogOpening', show);
    session.on('Page.javascriptDialogClosed', () => show());
    unawaited(session.send('Page.enable'));
  }

  /** A tab in the background paints only while it believes that it has the focus. Chrome's own front tab stays. */
  setShown(isShown: boolean): void {
    const { session } = this;
    unawaited(session.send('Emulation.setFocusEmulationEnabled', { enabled: isShown }));
    unawaited(isShown ? session.send('Page.startScreencast', SCREENCAST) : session.send('Page.stopScreencast'));
  }

  async perform(command: TabCommand): Promise<unknown> {
    const { session } = this;
    switch (command.type) {
      case 'navigate':
        return session.send('Page.navigate', { url: command.url, transitionType: 'typed' });
      case 'answer':
        return session.send('Page.handleJavaScriptDialog', { accept: command.accept, promptText: command.text });
      case 'go': {
        if (command.to === 'reload') return session.send('Page.reload');
        const { currentIndex, entries } = await session.send('Page.getNavigationHistory');
        const entry = entries[currentIndex + (command.to === 'back' ? -1 : 1)];
        return entry && session.send('Page.navigateToHistoryEntry', { entryId: entry.id });
      }
      default:
        return dispatch(session, command, this.size);
    }
  }
}

/** A tab can close or navigate at any moment, which fails whatever was on its way there and needs no remedy. */
export function unawaited(command: Promise<unknown>): void {
  command.catch(() => {});
}
