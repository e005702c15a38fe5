import WebSocket from 'ws';
import { MAX_MESSAGE_BYTES } from '../../../shared/model/limits.ts';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import { type OrbMessage, PROTOCOL_VERSION, ServerMessage } from '../../../shared/protocol/sync.ts';
import { describeError } from '../../util/failure.ts';
import { log } from '../../util/log.ts';

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 5000;
const TICK_MS = 1000;
/** A tick this late means that the orb was paused, and its socket is dead whatever it says (D3). */
const PAUSE_MS = 3000;
/** The server sends its time once per connection, so reconnect when the local clock has been set by this much (L10). */
const CLOCK_SHIFT_MS = 3000;
const PING_MS = 5000;
/** An empty ping and an empty pong together. */
const IDLE_BYTES = 4;
const SILENCE_MS = 15_000;
/** A page waits for the answer to a request for a lease, so a dead line has to be noticed sooner. */
const LEASE_SILENCE_MS = 2000;

/** Constant for as long as nobody sets the clock. */
const clockOrigin = () => Date.now() - performance.now();

function parseMessage(data: WebSocket.RawData): ServerMessage | undefined {
  try {
    return ServerMessage.parse(JSON.parse(String(data)));
  } catch (error) {
    log('Could not read a message from the server.', error);
    return undefined;
  }
}

export interface LinkListener {
  onMessage(message: Exclude<ServerMessage, { type: 'error' }>): void;
  /** An attempt failed or a connection ended. */
  onDown(reason: ServiceError): void;
}

/** The orb's socket to the server. It reconnects until it is stopped. */
export class Link {
  /** When the server last sent part of a message, or confirmed part of ours, by `performance.now()`. */
  movedAt = 0;
  private socket?: WebSocket;
  private pingedAt = 0;
  private clockOrigin = 0;
  private retry?: NodeJS.Timeout;
  private ticker?: NodeJS.Timeout;
  private retryMs = FIRST_RETRY_MS;
  private leaseAskedAt?: number;
  private traffic = { bytes: () => 0, last: 0, at: 0 };

  constructor(
    private readonly url: string,
    private readonly token: string,
    private readonly listener: LinkListener,
  ) {}

  start(): void {
    let tickedAt = Date.now();
    this.ticker = setInterval(() => {
      const wasPaused = Math.abs(Date.now() - tickedAt) > PAUSE_MS;
      const wasClockSet = Math.abs(clockOrigin() - this.clockOrigin) > CLOCK_SHIFT_MS;
      wasPaused || wasClockSet ? this.reconnect() : this.checkPulse();
      tickedAt = Date.now();
    }, TICK_MS);
    process.on('SIGCONT', this.reconnect);
    this.connect();
  }

  /** What cannot be sent is dropped: the replica sends it again on the next connection. */
  send(message: OrbMessage): void {
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    this.socket.send(JSON.stringify(message));
    if (message.type === 'lease' && !message.lease.outcome) this.leaseAskedAt ??= Date.now();
  }

  readonly reconnect = (): void => {
    this.drop(this.unreachable());
    this.retryMs = FIRST_RETRY_MS;
    if (this.ticker) this.connect();
  };

  stop(): void {
    process.off('SIGCONT', this.reconnect);
    clearInterval(this.ticker);
    clearTimeout(this.retry);
    this.ticker = undefined;
    this.socket?.close();
    this.socket = undefined;
  }

  private connect(): void {
    clearTimeout(this.retry);
    const socket = new WebSocket(this.url, {
      headers: { authorization: `Bearer ${this.token}` },
      handshakeTimeout: MAX_RETRY_MS,
      maxPayload: MAX_MESSAGE_BYTES,
      perMessageDeflate: false,
    });
    this.socket = socket;
    this.clockOrigin = clockOrigin();
    this.leaseAskedAt = undefined;
    this.traffic = { bytes: () => 0, last: 0, at: Date.now() };
    let wasAnswered = false;
    const end = (reason: ServiceError) => {
      if (socket !== this.socket) return;
      // The backoff is reset only after a working connection, not after an error reply.
      if (wasAnswered && reason.code === 'unavailable') this.retryMs = FIRST_RETRY_MS;
      this.drop(reason);
      if (!this.ticker) return;
      this.retry = setTimeout(() => this.connect(), this.retryMs * (0.5 + Math.random() / 2));
      this.retryMs = Math.min(MAX_RETRY_MS, this.retryMs * 2);
    };

    socket.on('upgrade', ({ socket: tcp }) => {
      // Count bytes, not messages, so that a large transfer on a slow link does not look like a dead connection.
      this.traffic.bytes = () => tcp.bytesRead;
      socket.once('open', () =>
        tcp.on('data', ({ length }: Buffer) => {
          if (length > IDLE_BYTES) this.movedAt = performance.now();
        }),
      );
    });
    socket.on('open', () => this.send({ type: 'hello', protocol: PROTOCOL_VERSION }));
    socket.on('error', () => end(this.unreachable()));
    socket.on('close', () => end(this.unreachable()));
    socket.on('message', (data) => {
      if (socket !== this.socket) return;
      const message = parseMessage(data);
      if (!message)
        return end(
          new ServiceError(
            'protocol_mismatch',
            'The server sent a message that this agent cannot read; run the same release on both.',
          ),
        );
      this.leaseAskedAt = undefined;
      if (message.type === 'error') return end(new ServiceError(message.code, message.message));
      wasAnswered = true;
      try {
        this.listener.onMessage(message);
      } catch (error) {
        // A new connection catches up on the message that was dropped.
        log('Could not apply a message from the server.', error);
        end(
          new ServiceError(
            'internal',
            `The agent failed to apply a message from the server (${describeError(error).code}); see its log.`,
          ),
        );
      }
    });
  }

  private drop(reason: ServiceError): void {
    const { socket } = this;
    this.socket = undefined;
    if (!socket) return;
    socket.terminate();
    this.listener.onDown(reason);
  }

  private checkPulse(): void {
    if (this.socket?.readyState !== WebSocket.OPEN) return;
    const bytes = this.traffic.bytes();
    if (bytes !== this.traffic.last) Object.assign(this.traffic, { last: bytes, at: Date.now() });
    const silence = Date.now() - this.traffic.at;
    const isOverdue = Math.min(silence, Date.now() - (this.leaseAskedAt ?? Date.now())) > LEASE_SILENCE_MS;
    if (silence > SILENCE_MS || isOverdue) this.reconnect();
    else if (Date.now() - this.pingedAt >= PING_MS) {
      // Ping during a long download too, since the server's own pings are queued behind it.
      this.pingedAt = Date.now();
      this.socket.ping();
    }
  }

  private unreachable(): ServiceError {
    return new ServiceError(
      'unavailable',
      `The server at ${new URL(this.url).host} does not answer; check that it runs and that the address is right.`,
    );
  }
}
