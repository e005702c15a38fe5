import type { WebSocket } from 'ws';
import { MAX_DESKTOP_MESSAGE_BYTES } from '../../shared/protocol/desktop.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Bus, Events } from '../store/cluster/bus.ts';
import { closeSocket, closeWithError } from './sockets.ts';

/** The interval of heartbeats between the two endpoints, which detect that the other one's node has died. */
const ALIVE_MS = 5000;
const SILENCE_MS = 4 * ALIVE_MS;
const NORMAL_CLOSE = 1000;

type Traffic = Omit<Events['desktop'], 'to' | 'frame'> & { frame?: Buffer };

interface Endpoint {
  socket: WebSocket;
  /** When the peer endpoint last sent something. */
  heardAt?: number;
}

/** Joins a viewer's socket to the one that the orb opens for it, on this node or through the bus. */
export class DesktopRelay {
  private readonly endpoints = new Map<string, Endpoint>();

  constructor(private readonly bus: Bus) {
    bus.on('desktop', ({ to, frame, ...rest }) => {
      if (this.endpoints.has(to))
        this.deliver(to, { ...rest, frame: frame ? Buffer.from(frame, 'base64') : undefined });
    });
  }

  /** The thread is part of the address, so an orb can reach only its own thread's viewers. */
  attach(socket: WebSocket, threadId: string, session: string, side: 'viewer' | 'orb'): { isPaired(): boolean } {
    const address = `${threadId} ${session} ${side}`;
    const peerAddress = `${threadId} ${session} ${side === 'orb' ? 'viewer' : 'orb'}`;
    if (this.endpoints.has(address))
      throw new ServiceError('forbidden', 'A clone of this orb already serves that viewer.');
    const endpoint: Endpoint = { socket, heardAt: side === 'orb' ? Date.now() : undefined };
    this.endpoints.set(address, endpoint);

    const heartbeat = setInterval(() => {
      if (endpoint.heardAt === undefined) return;
      Date.now() - endpoint.heardAt > SILENCE_MS ? closeSocket(socket, NORMAL_CLOSE) : this.send(peerAddress, {});
    }, ALIVE_MS);
    if (side === 'orb') this.send(peerAddress, {});

    socket.on('message', (data: Buffer, isBinary) => {
      if (socket.readyState !== socket.OPEN) return;
      if (data.length > MAX_DESKTOP_MESSAGE_BYTES || (isBinary && side === 'viewer')) {
        closeWithError(socket, new ServiceError('bad_request', 'The Desktop takes no such message; reload the page.'));
      } else this.send(peerAddress, isBinary ? { frame: data } : { text: data.toString() });
    });
    socket.once('close', () => {
      clearInterval(heartbeat);
      this.endpoints.delete(address);
      this.send(peerAddress, { closed: true });
    });
    return { isPaired: () => endpoint.heardAt !== undefined };
  }

  private send(to: string, traffic: Traffic): void {
    if (this.endpoints.has(to)) this.deliver(to, traffic);
    else void this.bus.publish('desktop', { to, ...traffic, frame: traffic.frame?.toString('base64') });
  }

  private deliver(to: string, { text, frame, closed }: Traffic): void {
    const endpoint = this.endpoints.get(to);
    if (!endpoint) return;
    endpoint.heardAt = Date.now();
    const { socket } = endpoint;
    const isBehind = socket.bufferedAmount > MAX_DESKTOP_MESSAGE_BYTES;
    // Under backpressure, video frames are dropped. Text such as keystrokes cannot be, so that peer is disconnected.
    if (closed || (isBehind && text)) closeSocket(socket, NORMAL_CLOSE);
    else if (text) socket.send(text);
    else if (frame && !isBehind) socket.send(frame);
  }
}
