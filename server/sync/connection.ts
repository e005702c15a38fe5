import pLimit from 'p-limit';
import { refusalOf } from '../../shared/merge/merge.ts';
import type { Change, Receipt } from '../../shared/model/change.ts';
import type { LeaseAnswer, LeaseRequest } from '../../shared/model/lease.ts';
import type { SignInEvidence } from '../../shared/model/sign-in-state.ts';
import { hostOfUrl, siteOfHost } from '../../shared/model/site.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { type OrbMessage, PROTOCOL_VERSION, type ServerMessage } from '../../shared/protocol/sync.ts';
import type { OrbAccess, OrbThread, Transport } from './interfaces.ts';
import { badMessage, encode, parseOrbMessage } from './messages.ts';
import { ProfileDeletedError } from './profile-cache.ts';
import type { SyncRooms } from './rooms.ts';
import { Subscription } from './subscription.ts';

/** Converts an error to the one that is sent to the orb. */
type ToServiceError = (error: unknown) => ServiceError;

const onlyServiceErrors: ToServiceError = (error) => {
  if (error instanceof ServiceError) return error;
  throw error;
};

/** The sync protocol for one orb's socket: checks the order of its messages and its access to each profile. */
export class OrbConnection {
  access?: OrbAccess;
  private readonly id: string;
  private hasHello = false;
  private ended = false;
  private subscription?: Subscription;
  /** Every profile that this socket has had access to. A late message for one of them is a race, not an error. */
  private readonly everAllowed = new Set<string>();
  private readonly serially = pLimit(1);

  constructor(
    private readonly rooms: SyncRooms,
    private readonly thread: OrbThread,
    private readonly transport: Transport,
    private readonly toServiceError = onlyServiceErrors,
  ) {
    this.id = rooms.deps.newId().slice(-8);
  }

  /** Whether the deadline of a final upload has passed, which makes `access` out of date. */
  get isFinalUploadOver(): boolean {
    const ends = this.access?.finalUploadEnds;
    return ends !== undefined && ends <= this.rooms.deps.now();
  }

  /**
   * Messages start in order, but a change does not wait for the previous commit. Resolves when this one is answered.
   */
  receive(text: string): Promise<void> {
    return new Promise((finished) => {
      const failed = (error: unknown) => {
        finished();
        this.fail(error);
      };
      void this.serially(() => this.process(text, finished, failed).catch(failed));
    });
  }

  /** Reloads the orb's access. Call it when the thread may have changed. */
  async refresh(): Promise<void> {
    if (this.ended) return;
    await this.thread.currentAccess().then(
      (access) => this.updateAccess(access),
      (error) => this.fail(error),
    );
  }

  /** Call it when the socket has closed. */
  closed(): void {
    this.ended = true;
    this.subscription?.end();
  }

  fail(error: unknown): void {
    // An orb learns that its profile was deleted from its next assignment, so that is no error here.
    if (this.ended || error instanceof ProfileDeletedError) return;
    const { code, message } = this.toServiceError(error);
    this.send({ type: 'error', code, message });
    this.closed();
    this.transport.close();
  }

  send(message: ServerMessage): void {
    if (!this.ended) this.transport.send(encode(message));
  }

  private async process(text: string, finished: () => void, failed: (error: unknown) => void): Promise<void> {
    if (this.ended) return finished();
    const message = parseOrbMessage(text);
    if (this.hasHello === (message.type === 'hello')) throw badMessage('a message out of turn');
    if (message.type === 'hello' || message.type === 'state' || message.type === 'subscribe')
      return this.handle(message).then(finished);
    const { profileId } = message;
    if (this.isFinalUploadOver) await this.refresh();
    if (this.needsMayHoldRecord(profileId)) this.updateAccess(await this.thread.recordMayHold(profileId));
    if (message.type === 'change') this.change(profileId, message.change, finished, failed);
    else if (message.type === 'lease') this.lease(profileId, message.site, message.lease, finished, failed);
    else this.evidence(profileId, message.evidence, finished, failed);
  }

  private async handle(message: Exclude<OrbMessage, { type: 'change' | 'lease' | 'evidence' }>): Promise<void> {
    if (message.type === 'hello') {
      if (message.protocol !== PROTOCOL_VERSION) {
        const versions = `The orb speaks protocol ${message.protocol} and the server ${PROTOCOL_VERSION}`;
        throw new ServiceError('protocol_mismatch', `${versions}; upgrade the older of the two.`);
      }
      this.hasHello = true;
      this.updateAccess(await this.thread.currentAccess());
    } else if (message.type === 'state') {
      await this.thread.reportState(message);
    } else {
      if (this.needsMayHoldRecord(message.profileId))
        this.updateAccess(await this.thread.recordMayHold(message.profileId));
      if (this.ended || !this.isAssigned(message.profileId)) return;
      this.subscription?.end();
      this.send({ type: 'clock', profileId: message.profileId, now: this.rooms.deps.now() });
      this.subscription = new Subscription(message.profileId, this.transport, (error) => this.fail(error));
      await this.rooms.of(message.profileId).subscribe(this.subscription, message.have);
    }
  }

  private isAssigned(profileId: string): boolean {
    return this.access?.assignment.profile?.id === profileId;
  }

  /** The guard must record that the orb may hold a profile before the orb reads or writes it (G2). */
  private needsMayHoldRecord(profileId: string): boolean {
    return this.isAssigned(profileId) && !this.access?.isMayHoldRecorded;
  }

  private updateAccess(access: OrbAccess): void {
    const previous = this.access;
    if (!this.hasHello || (previous && access.revision < previous.revision)) return;
    this.access = access;
    const { assignment } = access;
    for (const id of assignment.handIn) this.everAllowed.add(id);
    if (assignment.profile) this.everAllowed.add(assignment.profile.id);
    if (this.subscription && !this.isAssigned(this.subscription.profileId)) this.subscription.end();
    // Between two refreshes the thread left this profile and returned, and a clone of the orb reported an empty disk.
    // The guard no longer lists the profile, so no more of it may be sent (G2).
    if (this.subscription?.isActive && !access.isMayHoldRecorded) {
      this.fail(
        new ServiceError('unavailable', "The thread's profile changed; the orb catches up when it connects again."),
      );
    }
    if (JSON.stringify(assignment) !== JSON.stringify(previous?.assignment)) {
      this.send({ type: 'assignment', assignment });
    }
  }

  /** What the orb may send for a profile now. During a final upload, it is what the orb could send before (X1). */
  private permissionFor(profileId: string): { threadId: string; may: 'write' | 'renew' | 'read' | 'nothing' } {
    const { access } = this;
    if (!access || !this.everAllowed.has(profileId)) {
      throw new ServiceError('forbidden', "That profile is not this thread's; choose it for the thread first.");
    }
    const { threadId, readOnly, handIn } = access.assignment;
    if (this.ended) return { threadId, may: 'nothing' };
    if (access.renewalsOnly.includes(profileId)) return { threadId, may: 'renew' };
    if (this.isAssigned(profileId)) return { threadId, may: readOnly ? 'read' : 'write' };
    return { threadId, may: handIn.includes(profileId) ? 'write' : 'nothing' };
  }

  private change(profileId: string, change: Change, finished: () => void, failed: (error: unknown) => void): void {
    const { threadId, may } = this.permissionFor(profileId);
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
      const pending = { site, threadId, connection: this.id, change, renewalsOnly: may === 'renew' };
      this.rooms.of(profileId).submit({ pending, done, failed });
    }
  }

  private evidence(
    profileId: string,
    evidence: SignInEvidence,
    finished: () => void,
    failed: (error: unknown) => void,
  ): void {
    const { may } = this.permissionFor(profileId);
    const done = () => {
      this.send({ type: 'recorded', profileId });
      finished();
    };
    const pending = { site: siteOfHost(evidence.host), evidence };
    if (may === 'write' && hostOfUrl(`https://${evidence.host}`) === evidence.host)
      this.rooms.of(profileId).addEvidence({ pending, done, failed });
    else done();
  }

  private lease(
    profileId: string,
    site: string,
    request: LeaseRequest,
    finished: () => void,
    failed: (error: unknown) => void,
  ): void {
    const { threadId, may } = this.permissionFor(profileId);
    const done = (answer: LeaseAnswer) => {
      if (!request.outcome) this.send({ type: 'leased', profileId, id: request.id, answer });
      finished();
    };
    if (may === 'nothing' || may === 'read') done({ granted: false });
    else this.rooms.of(profileId).lease({ pending: { site, threadId, request }, done, failed });
  }
}
