import type { WebSocket } from 'ws';
import { MAX_DESKTOP_MESSAGE_BYTES } from '../../shared/protocol/desktop.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Bus, Events } from '../store/cluster/bus.ts';
import { hangUp, refuse } from './sockets.ts';

/** Each end tells the other this often that it is there, since the other's node can die without a word. */
const ALIVE_MS = 5000;
const SILENCE_MS = 4 * ALIVE_MS;
const NORMAL_CLOSE = 1000;

type Traffic = Omit<Events['desktop'], 'to' | 'frame'> & { frame?: Buffer };

interface End {
  socket: WebSocket;
  /** When the other end was last heard from. */
  heardAt?: number;
}

/** Joins a viewer's socket to the one that the orb opens for it, on this node or through the bus. */
export class Relay {
  private readonly ends = new Map<string, End>();

  constructor(private readonly bus: Bus) {
    bus.on('desktop', ({ to, frame, ...rest }) => {
      if (this.ends.has(to)) this.deliver(to, { ...rest, frame: frame ? Buffer.from(frame, 'base64') : undefined });
    });
  }

  /** The thread is part of the address, so an orb can reach only its own thread's viewers. */
  attach(socket: WebSocket, threadId: string, session: string, side: 'viewer' | 'orb'): { isPaired(): boolean } {
    const here = `${threadId} ${session} ${side}`;
    const there = `${threadId} ${session} ${side === 'orb' ? 'viewer' : 'orb'}`;
    if (this.ends.has(here)) throw new ServiceError('forbidden', 'A clone of this orb already serves that viewer.');
    const end: End = { socket, heardAt: side === 'orb' ? Date.now() : undefined };
    this.ends.set(here, end);

    const pulse = setInterval(() => {
      if (end.heardAt === undefined) return;
      Date.now() - end.heardAt > SILENCE_MS ? hangUp(socket, NORMAL_CLOSE) : this.send(there, {});
    }, ALIVE_MS);
    if (side === 'orb') this.send(there, {});

    socket.on('message', (data: Buffer, isBinary) => {
      if (socket.readyState !== socket.OPEN) return;
      if (data.length > MAX_DESKTOP_MESSAGE_BYTES || (isBinary && side === 'viewer')) {
        refuse(socket, new ServiceError('bad_request', 'The Desktop takes no such message; reload the page.'));
      } else this.send(there, isBinary ? { frame: data } : { text: data.toString() });
    });
    socket.once('close', () => {
      clearInterval(pulse);
      this.ends.delete(here);
      this.send(there, { closed: true });
    });
    return { isPaired: () => end.heardAt !== undefined };
  }

  private send(to: string, traffic: Traffic): void {
    if (this.ends.has(to)) this.deliver(to, traffic);
    else void this.bus.publish('desktop', { to, ...traffic, frame: traffic.frame?.toString('base64') });
  }

  private deliver(to: string, { text, frame, closed }: Traffic): void {
    const end = this.ends.get(to);
    if (!end) return;
    end.heardAt = Date.now();
    const { socket } = end;
    const isBehind = socket.bufferedAmount > MAX_DESKTOP_MESSAGE_BYTES;
    // A frame can be dropped; a keystroke cannot, so a peer that is this far behind on those starts again.
    if (closed || (isBehind && text)) hangUp(socket, NORMAL_CLOSE);
    else if (text) socket.send(text);
    else if (frame && !isBehind) socket.send(frame);
  }
}
