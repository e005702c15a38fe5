import type { Page } from '../../chrome/pages.ts';
import type { StorageArea } from './storage-area.ts';

/** A page is muted after this many events within the window; after fewer, if it has only just been unmuted. */
const [EVENTS, EVENTS_AGAIN, WINDOW_MS] = [100, 10, 250];
const [MIN_MUTE_MS, MAX_MUTE_MS] = [400, 2000];
/** Reading takes no more than this share of the time, unless that would make the site's changes too late. */
const READ_SHARE = 0.05;

/**
 * Each storage event costs Chrome's main process and the agent time that other sites' sign-ins would wait for. A page
 * that writes without pause is therefore muted, and its storage is read now and then instead (L8).
 */
export class StorageEventThrottle {
  private window = { endsAt: 0, left: 0 };
  private readonly areas = new Set<StorageArea>();
  private readMs = 0;

  constructor(private readonly page: Page) {}

  /** sessionStorage has no area, but its events cost the same. */
  count(area: StorageArea | undefined): void {
    if (Date.now() > this.window.endsAt && !this.page.isMuted) this.open(EVENTS);
    if (area) this.areas.add(area);
    if (--this.window.left !== 0) return;
    this.page.mute(true);
    setTimeout(() => this.unmute(), Math.min(MAX_MUTE_MS, Math.max(MIN_MUTE_MS, this.readMs / READ_SHARE))).unref();
  }

  /** The storage that may have changed while events were off. */
  get mutedAreas(): StorageArea[] {
    return this.page.isMuted ? [...this.areas] : [];
  }

  private open(left: number): void {
    this.window = { endsAt: Date.now() + WINDOW_MS, left };
    this.areas.clear();
  }

  private async unmute(): Promise<void> {
    const { mutedAreas } = this;
    this.page.mute(false);
    this.open(EVENTS_AGAIN);
    const began = Date.now();
    await Promise.all(mutedAreas.map((area) => area.read()));
    this.readMs = Date.now() - began;
  }
}
