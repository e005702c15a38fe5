import type { CDPSession, Connection, Protocol } from 'puppeteer-core';
import type { DesktopView, PageDialog, ScreenSize, ViewerMessage } from '../../shared/protocol/desktop.ts';
import { FocusFinder } from './focused-element.ts';
import { HttpAuth } from './http-auth.ts';
import { type InputCommand, type InputListener, PageInput } from './page-input.ts';
import { Screencast } from './screencast.ts';
import { unawaited } from './unawaited.ts';

export type TabCommand = InputCommand | Extract<ViewerMessage, { type: 'navigate' | 'go' | 'answer' | 'authenticate' }>;
export type TabState = Pick<DesktopView, 'dialog' | 'picker' | 'challenge' | 'loading' | 'hasCrashed'>;

export const NO_TAB: TabState = { dialog: null, picker: null, challenge: null, loading: null, hasCrashed: false };

const MAX_TEXT_LENGTH = 10_000;

export interface TabListener extends InputListener {
  onFrame(tab: Tab, base64: string): void;
}

/** One page, as a viewer sees and drives it. */
export class Tab {
  private dialog: PageDialog | null = null;
  private loading: string | null = null;
  private hasCrashed = false;
  private isResized = false;
  private historyStep = Promise.resolve();
  private readonly input: PageInput;
  private readonly screencast: Screencast;
  private readonly auth: HttpAuth;

  constructor(
    cdp: Connection,
    private readonly session: CDPSession,
    targetId: string,
    listener: TabListener,
  ) {
    const { onChange } = listener;
    this.input = new PageInput(session, new FocusFinder(cdp, session, targetId), listener);
    this.auth = new HttpAuth(session, onChange);
    this.screencast = new Screencast(session, (base64, pageSize) => {
      this.input.size = pageSize;
      listener.onFrame(this, base64);
    });

    const showDialog = (opened?: Protocol.Page.JavascriptDialogOpeningEvent) => {
      const [message = '', defaultText = ''] = [opened?.message, opened?.defaultPrompt].map((text) =>
        text?.slice(0, MAX_TEXT_LENGTH),
      );
      this.dialog = opened ? { kind: opened.type, message, defaultText } : null;
      onChange();
    };
    session.on('Page.javascriptDialogOpening', showDialog);
    session.on('Page.javascriptDialogClosed', () => showDialog());

    // A tab's main frame has the ID of its target.
    const setLoading = (frameId: string, url: string | null) => {
      if (frameId !== targetId) return;
      this.loading = url?.slice(0, MAX_TEXT_LENGTH) ?? null;
      onChange();
    };
    session.on('Page.frameStartedNavigating', ({ frameId, url, navigationType }) => {
      if (frameId !== targetId || /sameDocument/i.test(navigationType)) return;
      this.hasCrashed = false;
      this.auth.forget();
      this.input.closePicker();
      setLoading(frameId, url);
    });
    session.on('Page.frameNavigated', ({ frame }) => setLoading(frame.id, null));
    session.on('Page.frameStoppedLoading', ({ frameId }) => setLoading(frameId, null));
    session.on('Inspector.targetCrashed', () => {
      this.hasCrashed = true;
      setLoading(targetId, null);
    });
    unawaited(session.send('Page.enable'));
    unawaited(session.send('Inspector.enable'));
  }

  get state(): TabState {
    const { dialog, loading, hasCrashed } = this;
    return { dialog, loading, hasCrashed, picker: this.input.picker, challenge: this.auth.challenge };
  }

  /** A tab in the background paints only while it believes that it has the focus. Chrome's own front tab stays. */
  setShown(isShown: boolean): void {
    const { session } = this;
    this.auth.setEnabled(isShown);
    unawaited(session.send('Emulation.setFocusEmulationEnabled', { enabled: isShown }));
    this.screencast.setOn(isShown);
  }

  /** Lays the page out for a small screen, or puts it back. Chrome also puts it back when the viewer's connection ends. */
  resize(screen: ScreenSize | undefined): void {
    const { session } = this;
    if (screen)
      unawaited(session.send('Emulation.setDeviceMetricsOverride', { ...screen, deviceScaleFactor: 0, mobile: false }));
    else if (this.isResized) unawaited(session.send('Emulation.clearDeviceMetricsOverride'));
    this.isResized = !!screen;
  }

  async perform(command: TabCommand): Promise<unknown> {
    const { session } = this;
    switch (command.type) {
      case 'navigate':
        // A step in the history that was asked for earlier must not overtake this.
        await this.historyStep.catch(() => {});
        return session.send('Page.navigate', { url: command.url, transitionType: 'typed' });
      case 'answer':
        return session.send('Page.handleJavaScriptDialog', { accept: command.accept, promptText: command.text });
      case 'authenticate':
        return this.auth.answer(command);
      case 'go': {
        if (command.to === 'reload') return session.send('Page.reload');
        if (command.to === 'stop') {
          this.auth.forget();
          return session.send('Page.stopLoading');
        }
        this.historyStep = this.moveInHistory(command.to === 'back' ? -1 : 1);
        return this.historyStep;
      }
      default:
        return this.input.perform(command);
    }
  }

  private async moveInHistory(steps: number): Promise<void> {
    const { currentIndex, entries } = await this.session.send('Page.getNavigationHistory');
    const entry = entries[currentIndex + steps];
    if (entry) unawaited(this.session.send('Page.navigateToHistoryEntry', { entryId: entry.id }));
  }
}
