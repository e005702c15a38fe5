import type { CDPSession, Connection } from 'puppeteer-core';
import { attach } from '../chrome/cdp.ts';

const WORLD = 'amp-profile-desktop';

/** Runs in a page. */
function deepActiveElement(): Element | null {
  let element = document.activeElement;
  while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

/** An element of a page. Functions run on it in an isolated world, where the page cannot see or replace them. */
export class PageElement {
  constructor(
    private readonly session: CDPSession,
    private readonly objectId: string,
  ) {}

  /** The function is sent as text, so it can use nothing from its own module. */
  async run<Args extends unknown[], Result>(
    code: (this: Element, ...args: Args) => Result,
    ...args: Args
  ): Promise<Result> {
    const { result } = await this.session.send('Runtime.callFunctionOn', {
      objectId: this.objectId,
      functionDeclaration: String(code),
      arguments: args.map((value) => ({ value })),
      returnByValue: true,
    });
    return result.value;
  }
}

/** Finds the element that has the keyboard focus in one tab, inside frames of any origin. */
export class FocusFinder {
  /** The sessions of frames that run in a process of their own, by frame ID. */
  private readonly frames = new Map<string, CDPSession>();

  constructor(
    private readonly cdp: Connection,
    private readonly tab: CDPSession,
    private readonly mainFrameId: string,
  ) {}

  async find(session = this.tab, frameId = this.mainFrameId): Promise<PageElement | undefined> {
    const { executionContextId: contextId } = await session.send('Page.createIsolatedWorld', {
      frameId,
      worldName: WORLD,
    });
    const expression = `(${deepActiveElement})()`;
    const { objectId } = (await session.send('Runtime.evaluate', { expression, contextId })).result;
    if (!objectId) return undefined;
    const { node } = await session.send('DOM.describeNode', { objectId });
    if (!node.frameId || node.frameId === frameId) return new PageElement(session, objectId);
    return this.find(node.contentDocument ? session : await this.sessionOf(node.frameId), node.frameId);
  }

  private async sessionOf(frameId: string): Promise<CDPSession> {
    const known = this.frames.get(frameId);
    const session = known && !known.detached ? known : await attach(this.cdp, frameId);
    this.frames.set(frameId, session);
    return session;
  }
}
