import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import type { Transport } from '../sync/interfaces.ts';
import { closeSocket } from './sockets.ts';

/** Sockets that were written to in this tick. Corking sends all of a socket's messages in one system call. */
const corked = new Set<Socket>();

function flush(): void {
  for (const stream of corked) stream.uncork();
  corked.clear();
}

export class SocketTransport implements Transport {
  constructor(
    private readonly socket: WebSocket,
    private readonly stream: Socket,
  ) {}

  get buffered(): number {
    return this.socket.bufferedAmount;
  }

  send(text: string): void {
    if (this.socket.readyState !== this.socket.OPEN) return;
    if (corked.size === 0) process.nextTick(flush);
    if (!corked.has(this.stream)) {
      corked.add(this.stream);
      this.stream.cork();
    }
    this.socket.send(text);
  }

  drained(): Promise<void> {
    const { stream } = this;
    if (!stream.writableNeedDrain || stream.destroyed) return Promise.resolve();
    return new Promise((resolve) => {
      const done = () => {
        stream.off('drain', done).off('close', done);
        resolve();
      };
      stream.on('drain', done).on('close', done);
    });
  }

  close(): void {
    closeSocket(this.socket);
  }
}
