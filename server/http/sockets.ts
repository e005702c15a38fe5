import type { FastifyRequest, FastifySchema } from 'fastify';
import type { WebSocket } from 'ws';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Caller } from '../accounts/callers.ts';
import type { Services } from '../services.ts';
import { encode } from '../sync/messages.ts';
import type { App } from './app-type.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    isSocket?: boolean;
  }
}

const PING_MS = 20_000;
/** Clones of an orb share a token, and so do a browser's tabs. */
const MAX_SOCKETS_PER_TOKEN = 128;
const CLOSE_GRACE_MS = 2000;

/** Closes a socket, and terminates it if the peer does not complete the closing handshake. */
export function closeSocket(socket: WebSocket, code = 1008): void {
  socket.close(code);
  socket.resume();
  setTimeout(() => socket.terminate(), CLOSE_GRACE_MS).unref();
}

/** Sends the error as a message, then closes. All of the server's WebSockets report errors this way. */
export function closeWithError(socket: WebSocket, { code, message }: ServiceError): void {
  socket.send(encode({ type: 'error', code, message }));
  closeSocket(socket);
}

/** Tracks all WebSockets of this node, limits their number, and drops dead ones (D4, D5). */
export class Sockets {
  /** `read` is how many bytes had arrived at the last ping. */
  private readonly open = new Map<WebSocket, { request: FastifyRequest['raw']; read: number }>();
  private readonly perToken = new Map<string, number>();

  constructor(
    private readonly app: App,
    private readonly services: Services,
  ) {
    const timer = setInterval(() => this.ping(), PING_MS);
    app.addHook('onClose', async () => clearInterval(timer));
  }

  get count(): number {
    return this.open.size;
  }

  /**
   * Adds a WebSocket route. `accept` must add its listeners before its first await. If it throws, the peer is told why.
   */
  route(
    url: string,
    callers: Caller['kind'][],
    schema: FastifySchema,
    accept: (socket: WebSocket, request: FastifyRequest) => void | Promise<void>,
  ): void {
    this.app.route({
      method: 'GET',
      url,
      schema,
      config: { callers, isSocket: true },
      handler: () => {
        throw new ServiceError('bad_request', 'This route is a WebSocket; connect to it with an upgrade request.');
      },
      wsHandler: async (socket, request) => {
        try {
          this.admit(socket, request);
          await accept(socket, request);
        } catch (error) {
          closeWithError(socket, this.services.reportError(error));
        }
      },
    });
  }

  private admit(socket: WebSocket, { authResult, raw }: FastifyRequest): void {
    if (!authResult || authResult instanceof ServiceError) throw authResult;
    const { tokenId } = authResult;
    const ofToken = this.perToken.get(tokenId) ?? 0;
    if (ofToken >= MAX_SOCKETS_PER_TOKEN) {
      throw new ServiceError('too_fast', `This token has ${ofToken} open sockets, which is the limit; close some.`);
    }
    if (this.open.size >= this.services.config.maxSockets) {
      throw new ServiceError(
        'unavailable',
        'The server has all the sockets that it may; raise AMP_PROFILE_MAX_SOCKETS or add a node.',
      );
    }
    this.perToken.set(tokenId, ofToken + 1);
    this.open.set(socket, { request: raw, read: -1 });
    socket.once('close', () => {
      this.open.delete(socket);
      const left = (this.perToken.get(tokenId) ?? 1) - 1;
      left > 0 ? this.perToken.set(tokenId, left) : this.perToken.delete(tokenId);
    });
  }

  /** Any byte counts as an answer, since a pong can be stuck behind a large message. */
  private ping(): void {
    for (const [socket, seen] of this.open) {
      const { bytesRead } = seen.request.socket;
      if (bytesRead === seen.read) socket.terminate();
      else socket.ping();
      seen.read = bytesRead;
    }
  }
}
