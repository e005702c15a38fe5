import type { CDPSession, Connection, Protocol } from 'puppeteer-core';
import { siteOfUrl } from '../../shared/model/site.ts';
import { within } from '../util/waiting.ts';
import { attach } from './cdp.ts';

/** A page that takes longer is showing a dialog, or stuck. */
const ANSWER_TIMEOUT_MS = 500;

/** A tab, or a frame that has a process of its own. */
export class Page {
  isMuted = false;

  constructor(
    readonly session: CDPSession,
    readonly frameId: string,
    public url: string,
  ) {}

  /** A round trip through the page's main thread: whatever script was running has ended. Runs no script itself. */
  async answers(): Promise<boolean> {
    return !!(await within(ANSWER_TIMEOUT_MS, this.mute(this.isMuted)));
  }

  /** Switches its storage events off or on. False if the page is gone. */
  mute(isMuted: boolean): Promise<boolean> {
    this.isMuted = isMuted;
    return this.session.send(isMuted ? 'DOMStorage.disable' : 'DOMStorage.enable').then(
      () => true,
      () => false,
    );
  }
}

/** The open pages of Chrome's default context. Incognito and automation's own contexts are left alone (L6). */
export class Pages {
  private readonly byTarget = new Map<string, Page>();
  private readonly known = new Map<string, Protocol.Target.TargetInfo>();

  constructor(
    private readonly cdp: Connection,
    private readonly isOurOwn: (targetId: string | undefined) => boolean,
  ) {}

  /** Attaching makes a restored tab load. */
  async start(onPage: (page: Page) => void, onMoved: (page: Page) => void): Promise<void> {
    const { defaultBrowserContextId } = await this.cdp.send('Target.getBrowserContexts');
    this.cdp.on('Target.targetCreated', ({ targetInfo }) => {
      if (targetInfo.browserContextId !== defaultBrowserContextId || this.isOurOwn(targetInfo.parentFrameId)) return;
      // The target may be gone again before it is attached.
      this.add(targetInfo, onPage).catch(() => {});
    });
    this.cdp.on('Target.targetInfoChanged', ({ targetInfo }) => {
      if (this.known.has(targetInfo.targetId)) this.known.set(targetInfo.targetId, targetInfo);
      const page = this.byTarget.get(targetInfo.targetId);
      if (!page || page.url === targetInfo.url) return;
      page.url = targetInfo.url;
      onMoved(page);
    });
    this.cdp.on('Target.targetDestroyed', ({ targetId }) => {
      this.known.delete(targetId);
      this.byTarget.delete(targetId);
    });
    await this.cdp.send('Target.setDiscoverTargets', {
      discover: true,
      filter: [{ type: 'page' }, { type: 'iframe' }],
    });
  }

  ofSite(site: string): Page[] {
    return [...this.byTarget.values()].filter(({ url }) => siteOfUrl(url) === site);
  }

  ofOrigin(origin: string): Page[] {
    return [...this.byTarget.values()].filter(({ url }) => url.startsWith(`${origin}/`));
  }

  private async add(info: Protocol.Target.TargetInfo, onPage: (page: Page) => void): Promise<void> {
    this.known.set(info.targetId, info);
    const session = await attach(this.cdp, info.targetId);
    const url = this.known.get(info.targetId)?.url;
    if (url === undefined) return;
    const page = new Page(session, info.targetId, url);
    this.byTarget.set(info.targetId, page);
    onPage(page);
    await page.mute(false);
  }
}
