import type { CDPSession } from 'puppeteer-core';
import { unawaited } from './unawaited.ts';

const JPEG = { format: 'jpeg', quality: 70 } as const;
const MAX_SIZE = { maxWidth: 1920, maxHeight: 1200 };
const STILL_MS = 200;

type OnFrame = (base64: string, pageSize: { width: number; height: number }) => void;

/** One tab's video. */
export class Screencast {
  private lastFrame?: string;
  private still?: NodeJS.Timeout;

  constructor(
    private readonly session: CDPSession,
    onFrame: OnFrame,
  ) {
    session.on('Page.screencastFrame', ({ data, metadata, sessionId }) => {
      unawaited(session.send('Page.screencastFrameAck', { sessionId }));
      if (data === this.lastFrame) return;
      this.lastFrame = data;
      const pageSize = { width: metadata.deviceWidth, height: metadata.deviceHeight };
      onFrame(data, pageSize);
      // Chrome drops frames while it is busy, and the last one may be among them. So a still page gets one more picture.
      const sendStill = async () => {
        const screenshot = await session.send('Page.captureScreenshot', JPEG);
        if (this.lastFrame === data) onFrame(screenshot.data, pageSize);
      };
      clearTimeout(this.still);
      this.still = setTimeout(() => unawaited(sendStill()), STILL_MS);
    });
  }

  setOn(isOn: boolean): void {
    const { session } = this;
    this.lastFrame = undefined;
    clearTimeout(this.still);
    unawaited(
      isOn ? session.send('Page.startScreencast', { ...JPEG, ...MAX_SIZE }) : session.send('Page.stopScreencast'),
    );
  }
}
