import type { CDPSession } from 'puppeteer-core';
import { unawaited } from './unawaited.ts';

const JPEG = { format: 'jpeg', quality: 70 } as const;
const MAX_SIZE = { maxWidth: 1920, maxHeight: 1200 };
const STILL_MS = 200;

type PageSize = { width: number; height: number };

/** One tab's video. */
export class Screencast {
  private lastFrame?: string;
  private expectsEcho = false;
  private still?: NodeJS.Timeout;

  constructor(
    private readonly session: CDPSession,
    private readonly onFrame: (base64: string, pageSize: PageSize) => void,
  ) {
    session.on('Page.screencastFrame', ({ data, metadata, sessionId }) => {
      unawaited(session.send('Page.screencastFrameAck', { sessionId }));
      const pageSize = { width: metadata.deviceWidth, height: metadata.deviceHeight };
      if (data !== this.lastFrame) onFrame(data, pageSize);
      // A screenshot itself makes Chrome repeat the frame, which must not lead to another screenshot.
      const isEcho = data === this.lastFrame && this.expectsEcho;
      [this.lastFrame, this.expectsEcho] = [data, false];
      if (isEcho) return;
      clearTimeout(this.still);
      this.still = setTimeout(() => unawaited(this.sendStill(pageSize)), STILL_MS);
    });
  }

  /** Chrome drops frames while it is busy, and the last one may be among them. So a still page gets one more picture. */
  private async sendStill(pageSize: PageSize): Promise<void> {
    const { still } = this;
    this.expectsEcho = true;
    const { data } = await this.session.send('Page.captureScreenshot', JPEG);
    if (this.still === still) this.onFrame(data, pageSize);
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
