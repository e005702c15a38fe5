import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Transport } from './interfaces.ts';

/** How far an orb may fall behind before it is dropped (D5). It catches up when it connects again. */
const MAX_BACKLOG_BYTES = 16 * 2 ** 20;

/** One orb's stream of one profile's updates. After it has ended, nothing more of the profile is sent (X1). */
export class Subscription {
  private ended = false;
  private onEnd?: () => void;
  /** Buffered bytes of the first catch-up, which do not count toward the backlog limit. */
  private snapshotBacklog = 0;

  constructor(
    readonly profileId: string,
    private readonly transport: Transport,
    private readonly drop: (error: unknown) => void,
  ) {}

  get isActive(): boolean {
    return !this.ended;
  }

  send(messages: readonly string[]): void {
    if (this.ended) return;
    const { buffered } = this.transport;
    this.snapshotBacklog = Math.min(this.snapshotBacklog, buffered);
    if (buffered > MAX_BACKLOG_BYTES + this.snapshotBacklog) {
      this.drop(new ServiceError('unavailable', 'This orb reads too slowly; it catches up when it connects again.'));
    } else for (const text of messages) this.transport.send(text);
  }

  /** Sends the first catch-up. It has no backlog limit, since the caller waits for `drained`. */
  sendSnapshots(messages: Iterable<string>): void {
    if (this.ended) return;
    for (const text of messages) this.transport.send(text);
    this.snapshotBacklog = this.transport.buffered;
  }

  drained(): Promise<void> {
    return this.transport.drained();
  }

  onEnded(action: () => void): void {
    this.onEnd = action;
  }

  end(): void {
    this.ended = true;
    this.onEnd?.();
  }

  fail(error: unknown): void {
    if (!this.ended) this.drop(error);
  }
}
