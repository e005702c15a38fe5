import pLimit from 'p-limit';
import { refusalOf } from '../../shared/merge/merge.ts';
import type { Change, Receipt } from '../../shared/model/change.ts';
import type { LeaseAnswer, LeaseRequest } from '../../shared/model/lease.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { type OrbMessage, PROTOCOL_VERSION, type ServerMessage } from '../../shared/protocol/sync.ts';
import type { OrbThread, Standing, Transport } from './interfaces.ts';
import { badMessage, encode, parseOrbMessage } from './messages.ts';
import { ProfileGone } from './profile-cache.ts';
import type { Rooms } from './rooms.ts';
import { Subscription } from './subscription.ts';

/** Turns a failure into what the orb is told. */
type Explain = (error: unknown) => ServiceError;

const onlyServiceErrors: Explain = (error) => {
  if (error instanceof ServiceError) return error;
  throw error;
};

/** One orb's socket: what it may ask for, and in which order. */
export class OrbConnection {
  standing?: Standing;
  private readonly id: string;
  private greeted = false;
  private ended = false;
  private subscription?: Subscription;
  /** Every profile that this socket was ever allowed. A late message for one of them is a race, not a fault. */
  private readonly known = new Set<string>();
  private readonly serially = pLimit(1);

  constructor(
    private readonly rooms: Rooms,
    private readonly thread: OrbThread,
    private readonly transport: Transport,
    private readonly explain = onlyServiceErrors,
  ) {
    this.id = rooms.around.newId().slice(-8);
  }

  /** The time to hand in changes to an earlier profile has run out, so `standing` is out of date. */
  get isHandInOver(): boolean {
    const ends = this.standing?.handInEnds;
    return ends !== undefined && ends <= this.rooms.around.now();
  }

  /** Messages take effect in order, but a change does not hold up the next. Resolves when this one is dealt with. */
  receive(text: string): Promise<void> {
    return new Promise((finished) => {
      const failed = (error: unknown) => {
        finished();
        this.fail(error);
      };
      void this.serially(() => this.take(text, finished, failed).catch(failed));
    });
  }

  /** The thread may have changed. */
  async refresh(): Promise<void> {
    if (this.ended) return;
    await this.thread.standing().then(
      (standing) => this.adopt(standing),
      (error) => this.fail(error),
    );
  }

  /** The socket has closed. */
  closed(): void {
    this.ended = true;
    this.subscription?.end();
  }

  fail(error: unknown): void {
    // The assignment that follows a deletion tells the orb.
    if (this.ended || error instanceof ProfileGone) return;
    const { code, message } = this.explain(error);
    this.send({ type: 'error', code, message });
    this.closed();
    this.transport.close();
  }

  send(message: ServerMessage): void {
    if (!this.ended) this.transport.send(encode(message));
  }

  private async take(text: string, finished: () => void, failed: (error: unknown) => void): Promise<void> {
    if (this.ended) return finished();
    const message = parseOrbMessage(text);
    if (this.greeted === (message.type === 'hello')) throw badMessage('a message out of turn');
    if (message.type !== 'change' && message.type !== 'lease') return this.handle(message).then(finished);
    const { profileId } = message;
    if (this.isHandInOver) await this.refresh();
    if (this.mustHold(profileId)) this.adopt(await this.thread.hold(profileId));
    if (message.type === 'change') this.change(profileId, message.change, finished, failed);
    else this.lease(profileId, message.site, message.lease, finished, failed);
  }

  private async handle(message: Exclude<OrbMessage, { type: 'change' | 'lease' }>): Promise<void> {
    if (message.type === 'hello') {
      if (message.protocol !== PROTOCOL_VERSION) {
        const versions = `The orb speaks protocol ${message.protocol} and the server ${PROTOCOL_VERSION}`;
        throw new ServiceError('protocol_mismatch', `${versions}; upgrade the older of the two.`);
      }
      this.greeted = true;
      this.adopt(await this.thread.standing());
    } else if (message.type === 'state') {
      await this.thread.report(message);
    } else {
      if (this.mustHold(message.profileId)) this.adopt(await this.thread.hold(message.profileId));
      if (this.ended || !this.isAssigned(message.profileId)) return;
      this.subscription?.end();
      this.send({ type: 'clock', profileId: message.profileId, now: this.rooms.around.now() });
      this.subscription = new Subscription(message.profileId, this.transport, (error) => this.fail(error));
      await this.rooms.of(message.profileId).subscribe(this.subscription, message.have);
    }
  }

  private isAssigned(profileId: string): boolean {
    return this.standing?.assignment.profile?.id === profileId;
  }

  /** That the orb may hold a profile goes on record before it touches it (G2). */
  private mustHold(profileId: string): boolean {
    return this.isAssigned(profileId) && !this.standing?.holding;
  }

  private adopt(standing: Standing): void {
    const previous = this.standing;
    if (!this.greeted || (previous && standing.revision < previous.revision)) return;
    this.standing = standing;
    const { assignment } = standing;
    for (const id of assignment.handIn) this.known.add(id);
    if (assignment.profile) this.known.add(assignment.profile.id);
    if (this.subscription && !this.isAssigned(this.subscription.profileId)) this.subscription.end();
    // The thread went away and back between two looks, and a clone vouched for an empty disk meanwhile (G2).
    if (this.subscription?.isActive && !standing.holding) {
      this.fail(
        new ServiceError('unavailable', "The thread's profile changed; the orb catches up when it connects again."),
      );
    }
    if (JSON.stringify(assignment) !== JSON.stringify(previous?.assignment)) {
      this.send({ type: 'assignment', assignment });
    }
  }

  /** What the orb may send for a profile now. After a switch that is what it could send before, for a while (X1). */
  private accessTo(profileId: string): { threadId: string; may: 'write' | 'renew' | 'read' | 'nothing' } {
    const { standing } = this;
    if (!standing || !this.known.has(profileId)) {
      throw new ServiceError('forbidden', "That profile is not this thread's; choose it for the thread first.");
    }
    const { threadId, readOnly, handIn } = standing.assignment;
    if (this.ended) return { threadId, may: 'nothing' };
    if (standing.renewalsOnly.includes(profileId)) return { threadId, may: 'renew' };
    if (this.isAssigned(profileId)) return { threadId, may: readOnly ? 'read' : 'write' };
    return { threadId, may: handIn.includes(profileId) ? 'write' : 'nothing' };
  }

  private change(profileId: string, change: Change, finished: () => void, failed: (error: unknown) => void): void {
    const { threadId, may } = this.accessTo(profileId);
    const { site, id } = change;
    const done = (receipt: Receipt) => {
      this.send({ type: 'ack', profileId, site, id, receipt });
      finished();
    };
    if (may === 'nothing') {
      finished();
    } else if (may === 'read') {
      done(refusalOf(change));
    } else {
      const proposal = { site, threadId, connection: this.id, change, renewalsOnly: may === 'renew' };
      this.rooms.of(profileId).submit({ proposal, done, failed });
    }
  }

  private lease(
    profileId: string,
    site: string,
    request: LeaseRequest,
    finished: () => void,
    failed: (error: unknown) => void,
  ): void {
    const { threadId, may } = this.accessTo(profileId);
    const done = (answer: LeaseAnswer) => {
      if (!request.outcome) this.send({ type: 'leased', profileId, id: request.id, answer });
      finished();
    };
    if (may === 'nothing' || may === 'read') done({ granted: false });
    else this.rooms.of(profileId).lease({ proposal: { site, threadId, request }, done, failed });
  }
}
