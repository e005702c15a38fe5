import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import type { Transport } from '../sync/ports.ts';
import { hangUp } from './sockets.ts';

const WHOLE_TEXT = 0x81;
const NOTHING: { text?: string; frame: Buffer } = { frame: Buffer.alloc(0) };

/** A broadcast hands the same text to every socket, and they share one frame. `ws` would build one for each. */
let last = NOTHING;

/** An unmasked text frame (RFC 6455, section 5.2). */
function frameOf(text: string): Buffer {
  const length = Buffer.byteLength(text);
  const header = length < 126 ? 2 : length < 2 ** 16 ? 4 : 10;
  const frame = Buffer.allocUnsafe(header + length);
  frame[0] = WHOLE_TEXT;
  frame[1] = header === 2 ? length : header === 4 ? 126 : 127;
  if (header === 4) frame.writeUInt16BE(length, 2);
  if (header === 10) frame.writeBigUInt64BE(BigInt(length), 2);
  frame.write(text, header);
  return frame;
}

/** Sockets that were written to in this turn. Each gets one system call for all of its messages. */
const corked = new Set<Socket>();

function flush(): void {
  for (const stream of corked) stream.uncork();
  corked.clear();
  last = NOTHING;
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
    if (text !== last.text) last = { text, frame: frameOf(text) };
    this.stream.write(last.frame);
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
    hangUp(this.socket);
  }
}
