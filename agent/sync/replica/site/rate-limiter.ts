const CAPACITY = 1000;
const REFILL_PER_MS = 0.2;
const BUSY_COST = 20;

/**
 * Slows a site that writes without pause, or answers each write that it receives, to ten changes a second (L8).
 * Its first fifty such changes go at once, and other changes cost next to nothing.
 */
export class RateLimiter {
  private credit = CAPACITY;
  private checkedAt = 0;
  private isBusy = false;

  markBusy(): void {
    this.isBusy = true;
  }

  /** Milliseconds until the next change may go. */
  delay(now: number): number {
    this.credit = Math.min(CAPACITY, this.credit + Math.max(0, now - this.checkedAt) * REFILL_PER_MS);
    this.checkedAt = now;
    return Math.max(0, Math.ceil(-this.credit / REFILL_PER_MS));
  }

  spend(): void {
    this.credit -= this.isBusy ? BUSY_COST : 1;
    this.isBusy = false;
  }
}
