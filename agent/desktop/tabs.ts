import type { Connection, Protocol } from 'puppeteer-core';
import type { DesktopMessage, DesktopView, ScreenSize, ViewerMessage } from '../../shared/protocol/desktop.ts';
import { attach } from '../chrome/cdp.ts';
import { NO_TAB, Tab } from './tab.ts';
import { unawaited } from './unawaited.ts';

const BLANK = 'about:blank';
const PAGES = [{ type: 'page' }];
const MAX_LABEL_LENGTH = 4096;

export interface TabsListener {
  onFrame(base64: string): void;
  onView(view: DesktopView): void;
  onMessage(message: DesktopMessage): void;
}

/** Chrome's tabs and popups, and the one that a viewer looks at. */
export class Tabs {
  private readonly all = new Map<string, { info: Protocol.Target.TargetInfo; tab: Promise<Tab> }>();
  private active?: { id: string; tab?: Tab };
  private screen?: ScreenSize;
  /** The browser contexts that tools have created. Their cookies and storage are not the profile's. */
  private otherContexts: string[] = [];

  constructor(
    private readonly cdp: Connection,
    private readonly listener: TabsListener,
  ) {}

  async start(): Promise<void> {
    const { cdp, all } = this;
    let isStarted = false;
    cdp.on('Target.targetCreated', ({ targetInfo: info }) => {
      if (info.subtype) return;
      this.add(info);
      // A tab that the coding agent opens must not take the keyboard from someone who is typing a password.
      if (isStarted && (!this.active || info.openerId === this.active.id)) this.select(info.targetId);
      else if (isStarted) this.announce();
    });
    cdp.on('Target.targetInfoChanged', ({ targetInfo: info }) => {
      const known = all.get(info.targetId);
      if (known) known.info = info;
      else if (!info.subtype) this.add(info);
      this.announce();
    });
    cdp.on('Target.targetDestroyed', ({ targetId }) => {
      const openerId = all.get(targetId)?.info.openerId ?? '';
      all.delete(targetId);
      if (targetId === this.active?.id) this.select(all.has(openerId) ? openerId : this.likeliest());
      else this.announce();
    });
    await cdp.send('Target.setDiscoverTargets', { discover: true, filter: PAGES });
    isStarted = true;
    this.select(this.likeliest());
  }

  /** Chrome has no event for a new title or a new context. */
  async refresh(): Promise<void> {
    this.otherContexts = (await this.cdp.send('Target.getBrowserContexts')).browserContextIds;
    for (const { targetId, title } of (await this.cdp.send('Target.getTargets', { filter: PAGES })).targetInfos) {
      const known = this.all.get(targetId);
      if (known) known.info = { ...known.info, title };
    }
    this.announce();
  }

  async perform(command: Exclude<ViewerMessage, { type: 'seen' }>): Promise<unknown> {
    const { cdp, all } = this;
    const openTab = async () => this.select((await cdp.send('Target.createTarget', { url: BLANK })).targetId);
    switch (command.type) {
      case 'open-tab':
        await openTab();
        return command.url && this.perform({ type: 'navigate', url: command.url });
      case 'resize':
        this.screen = command.screen;
        return this.active?.tab?.resize(this.screen);
      case 'select-tab':
        return all.has(command.id) && this.select(command.id);
      case 'close-tab':
        if (!all.has(command.id)) return;
        // Chrome ends with its last tab.
        if (all.size === 1) await openTab();
        return cdp.send('Target.closeTarget', { targetId: command.id });
      default:
        if (!this.active && command.type === 'navigate') await openTab();
        return (await all.get(this.active?.id ?? '')?.tab)?.perform(command);
    }
  }

  /** Every tab is attached at once, so that a dialog in the background is known when the viewer gets there. */
  private add(info: Protocol.Target.TargetInfo): void {
    const tab = attach(this.cdp, info.targetId).then(
      (session) =>
        new Tab(this.cdp, session, info.targetId, {
          onFrame: (from, base64) => from === this.active?.tab && this.listener.onFrame(base64),
          onChange: () => this.announce(),
          onCopied: (text) => this.listener.onMessage({ type: 'copied', text }),
          onClicked: (takesText) => this.listener.onMessage({ type: 'clicked', takesText }),
        }),
    );
    unawaited(tab);
    this.all.set(info.targetId, { info, tab });
  }

  private likeliest(): string | undefined {
    const infos = [...this.all.values()].map(({ info }) => info);
    return (infos.findLast(({ url }) => url !== BLANK) ?? infos.at(-1))?.targetId;
  }

  private select(id: string | undefined): void {
    if (id && id === this.active?.id) return;
    this.active?.tab?.setShown(false);
    this.active?.tab?.resize(undefined);
    const active: typeof this.active = id ? { id } : undefined;
    this.active = active;
    this.announce();
    const showing = this.all.get(id ?? '')?.tab.then((tab) => {
      if (!active || this.active !== active) return;
      active.tab = tab;
      tab.resize(this.screen);
      tab.setShown(true);
      this.announce();
    });
    if (showing) unawaited(showing);
  }

  private announce(): void {
    const tabs = [...this.all].map(([id, { info }]) => ({
      id,
      title: info.title.slice(0, MAX_LABEL_LENGTH),
      url: info.url.slice(0, MAX_LABEL_LENGTH),
      isOutsideProfile: this.otherContexts.includes(info.browserContextId ?? ''),
    }));
    this.listener.onView({
      type: 'view',
      tabs,
      activeId: this.active?.id ?? null,
      ...(this.active?.tab?.state ?? NO_TAB),
    });
  }
}
