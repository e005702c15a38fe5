import type { Client } from '../../../shared/client/client.ts';
import type { ServiceError } from '../../../shared/protocol/errors.ts';
import type { Assignment, OrbMessage, ServerMessage } from '../../../shared/protocol/sync.ts';
import { clientOf, type Identity } from '../../config/identity.ts';
import { writeJsonFile } from '../../util/json-file.ts';
import { log } from '../../util/log.ts';
import { Link } from './link.ts';

export interface UplinkListener {
  /** The assignment has arrived from the server, or was changed locally while the server was unreachable. */
  onAssignment(): void;
  onMessage(message: Exclude<ServerMessage, { type: 'assignment' | 'error' }>): void;
  onDown(): void;
}

/** The orb's connection state and its thread's assignment, which is stored on disk for when the server is unreachable. */
export class Uplink {
  state: { is: 'connecting' } | { is: 'up' } | { is: 'down'; reason: ServiceError } = { is: 'connecting' };
  private readonly link: Link;

  constructor(
    public identity: Identity,
    private readonly identityPath: string,
    private readonly listener: UplinkListener,
  ) {
    this.link = new Link(this.client.socketUrl('/v1/sync'), identity.token, {
      onMessage: (message) =>
        message.type === 'assignment' ? this.receive(message.assignment) : listener.onMessage(message),
      onDown: (reason) => this.goDown(reason),
    });
  }

  get assignment(): Assignment {
    return this.identity.assignment;
  }

  /** When the link last carried more than a ping, by `performance.now()`. */
  get movedAt(): number {
    return this.link.movedAt;
  }

  get client() {
    return clientOf(this.identity);
  }

  get server(): { url: string; token: string } {
    return { url: this.client.url, token: this.identity.token };
  }

  start(): void {
    this.link.start();
  }

  /** Reconnects now, without waiting for the backoff. */
  retry(): void {
    if (this.state.is !== 'down' || this.identity.revoked) return;
    this.link.reconnect();
    this.state = { is: 'connecting' };
  }

  send(message: OrbMessage): void {
    this.link.send(message);
  }

  /** Asks for another profile. The new assignment arrives over the socket. */
  choose(choice: Parameters<Client['chooseProfile']>[0]): Promise<Assignment> {
    return this.client.chooseProfile(choice);
  }

  /** Leaves the profile without the server, which is told on its return. */
  leaveOffline(): void {
    this.remember({ leftGeneration: this.assignment.generation });
    this.assign({ ...this.assignment, profile: null, handIn: [] });
  }

  stop(): void {
    this.link.stop();
  }

  private receive(assignment: Assignment): void {
    if (this.state.is !== 'up') log('Connected to the server.');
    this.state = { is: 'up' };
    if (assignment.generation === this.identity.leftGeneration && assignment.profile) {
      // If this fails, the next connection brings the same assignment, and it is tried again.
      this.client
        .chooseProfile({ profile: null })
        .catch((error) => log('Could not tell the server that the profile was left.', error));
      this.assign({ ...assignment, profile: null, handIn: [] });
    } else {
      this.remember({ leftGeneration: undefined });
      this.assign(assignment);
    }
  }

  private goDown(reason: ServiceError): void {
    if (this.state.is !== 'down') log(`Not connected to the server (${reason.code}).`);
    this.state = { is: 'down', reason };
    this.listener.onDown();
    if (reason.code !== 'token_revoked') return;
    this.link.stop();
    this.remember({ revoked: true });
    this.assign({ ...this.assignment, profile: null, handIn: [] });
  }

  private assign(assignment: Assignment): void {
    this.remember({ assignment });
    this.listener.onAssignment();
  }

  private remember(fields: Partial<Identity>): void {
    const before = JSON.stringify(this.identity);
    this.identity = { ...this.identity, ...fields };
    try {
      if (JSON.stringify(this.identity) !== before) writeJsonFile(this.identityPath, this.identity);
    } catch (error) {
      log("Could not store the thread's state.", error);
    }
  }
}
