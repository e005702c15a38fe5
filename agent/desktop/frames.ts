/** One frame on the wire and one being drawn. */
const MAX_UNSEEN = 2;
/** A frame or its answer can be dropped on the way. */
const LOST_MS = 3000;

/** Sends frames as fast as the viewer draws them. Of those that come meanwhile, only the newest is kept. */
export class Frames {
  private unseen = 0;
  private newest?: string;
  private lost?: NodeJS.Timeout;

  constructor(private readonly send: (jpeg: Buffer) => void) {}

  offer(base64: string): void {
    this.newest = base64;
    this.flush();
  }

  seen(count = 1): void {
    this.unseen = Math.max(0, this.unseen - count);
    this.flush();
  }

  stop(): void {
    this.newest = undefined;
    clearTimeout(this.lost);
  }

  private flush(): void {
    if (!this.newest || this.unseen >= MAX_UNSEEN) return;
    this.send(Buffer.from(this.newest, 'base64'));
    this.stop();
    this.unseen++;
    this.lost = setTimeout(() => this.seen(MAX_UNSEEN), LOST_MS);
  }
}
