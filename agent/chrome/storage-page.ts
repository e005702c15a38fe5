import pLimit from 'p-limit';
import type { CDPSession, Connection, Protocol } from 'puppeteer-core';
import { parseStorageKey, type StoragePlace } from '../../shared/model/storage-key.ts';
import { within } from '../util/waiting.ts';
import { openHidden } from './cdp.ts';

/** Marks the storage page's requests, none of which leaves Chrome. */
export const STORAGE_PAGE_PATH = '/.amp-profile-stand-in';
/** Writes come in runs, and each new origin costs a renderer. */
const LINGER_MS = 1000;
const FRAME_TIMEOUT_MS = 10_000;

/** The frames, from the top down, in the last of which a script gets this storage. */
function framesAround({ origin, topLevelSite, crossSiteAncestor }: StoragePlace): string[] {
  if (crossSiteAncestor) return [origin, `${new URL(origin).protocol}//between.invalid`, origin];
  return topLevelSite ? [topLevelSite, origin] : [origin];
}

/**
 * A hidden page that stands in for a site's own, to reach storage for which no tab is open. Its documents are empty
 * and come from the agent, so the site sees no request and none of its code runs (L7).
 */
export class StoragePage {
  private readonly serially = pLimit(1);
  private readonly waiting: { origin: string; run(): Promise<void> }[] = [];
  private page?: Promise<{ targetId: string; session: CDPSession }>;
  private frames: string[] = [];
  private readonly frameIds = new Set<string>();
  private onInnermost?: (frame: CDPSession) => void;
  private visiting?: { storageKey: string; frame: CDPSession };
  private lingering?: NodeJS.Timeout;

  constructor(
    private readonly cdp: Connection,
    private readonly hasPage: (origin: string) => boolean,
  ) {}

  owns(frameId: string | undefined): boolean {
    return frameId !== undefined && this.frameIds.has(frameId);
  }

  /** Runs `job` with a session whose frame has this storage key. A site that has been opened meanwhile goes first. */
  visit<T>(storageKey: string, job: (frame: CDPSession) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const origin = parseStorageKey(storageKey)?.origin ?? '';
      this.waiting.push({ origin, run: () => this.run(storageKey, job).then(resolve, reject) });
      void this.serially(async () => {
        const urgent = this.waiting.findIndex((visit) => this.hasPage(visit.origin));
        await this.waiting.splice(Math.max(urgent, 0), 1)[0]?.run();
      });
    });
  }

  close(): void {
    this.page?.then(({ targetId }) => this.cdp.send('Target.closeTarget', { targetId })).catch(() => {});
    this.page = this.visiting = undefined;
    this.frameIds.clear();
  }

  private async run<T>(storageKey: string, job: (frame: CDPSession) => Promise<T>): Promise<T> {
    clearTimeout(this.lingering);
    try {
      if (this.visiting?.storageKey !== storageKey) this.visiting = { storageKey, frame: await this.goTo(storageKey) };
      return await job(this.visiting.frame);
    } catch (error) {
      this.close();
      throw error;
    } finally {
      this.lingering = setTimeout(() => this.serially(async () => this.close()), LINGER_MS).unref();
    }
  }

  private async goTo(storageKey: string): Promise<CDPSession> {
    const place = parseStorageKey(storageKey);
    if (!place) throw new Error('This is not the storage key of a web site.');
    this.page ??= this.open();
    const { session } = await this.page;
    this.frames = framesAround(place);
    const innermost = new Promise<CDPSession>((resolve) => {
      this.onInnermost = resolve;
    });
    await session.send('Page.navigate', { url: `${this.frames[0]}${STORAGE_PAGE_PATH}?0` });
    const frame = this.frames.length === 1 ? session : await within(FRAME_TIMEOUT_MS, innermost);
    if (!frame) throw new Error('The frame for a storage partition did not load.');
    return frame;
  }

  private async open() {
    const page = await openHidden(this.cdp, 'about:blank');
    this.frameIds.add(page.targetId);
    await this.control(page.session, 0);
    return page;
  }

  private async control(session: CDPSession, depth: number): Promise<void> {
    session.on('Fetch.requestPaused', (paused) => this.answer(session, paused).catch(() => {}));
    session.on('Target.attachedToTarget', async ({ sessionId, targetInfo }) => {
      const frame = this.cdp.session(sessionId);
      if (!frame) return;
      this.frameIds.add(targetInfo.targetId);
      await Promise.all([this.control(frame, depth + 1), frame.send('Runtime.runIfWaitingForDebugger')]).catch(
        () => {},
      );
      if (depth + 2 === this.frames.length) this.onInnermost?.(frame);
    });
    await Promise.all([
      session.send('Fetch.enable'),
      session.send('Network.enable', { maxTotalBufferSize: 0 }),
      session.send('Network.setBypassServiceWorker', { bypass: true }),
      session.send('Network.setCacheDisabled', { cacheDisabled: true }),
      session.send('Target.setAutoAttach', {
        autoAttach: true,
        flatten: true,
        waitForDebuggerOnStart: true,
        filter: [{ type: 'iframe' }],
      }),
    ]);
  }

  private async answer(session: CDPSession, { requestId, request }: Protocol.Fetch.RequestPausedEvent): Promise<void> {
    const depth = Number(new URL(request.url).search.slice(1)) + 1;
    const inner = this.frames[depth];
    await session.send('Fetch.fulfillRequest', {
      requestId,
      responseCode: 200,
      responseHeaders: [{ name: 'Content-Type', value: 'text/html' }],
      body: btoa(
        inner
          ? `<iframe src="${encodeURI(inner).replace(/%5B(.*)%5D/, '[$1]')}${STORAGE_PAGE_PATH}?${depth}"></iframe>`
          : ' ',
      ),
    });
  }
}
