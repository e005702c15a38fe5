const CAPACITY = 1000;
const REFILL_PER_MS = 0.2;
const RESTLESS_COST = 20;

/**
 * Slows a site that writes without pause, or answers each write that it receives, to ten changes a second (L8).
 * Its first fifty such changes go at once, and other changes cost next to nothing.
 */
export class Pacer {
  private credit = CAPACITY;
  private checkedAt = 0;
  private restless = false;

  markRestless(): void {
    this.restless = true;
  }

  /** Milliseconds until the next change may go. */
  delay(now: number): number {
    this.credit = Math.min(CAPACITY, this.credit + Math.max(0, now - this.checkedAt) * REFILL_PER_MS);
    this.checkedAt = now;
    return Math.max(0, Math.ceil(-this.credit / REFILL_PER_MS));
  }

  spend(): void {
    this.credit -= this.restless ? RESTLESS_COST : 1;
    this.restless = false;
  }
}
