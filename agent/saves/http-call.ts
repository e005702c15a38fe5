import * as http from 'node:http';
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { text } from 'node:stream/consumers';

export interface Call {
  method: string;
  headers: http.OutgoingHttpHeaders;
  body?: Buffer;
  /** How long the server may be silent. */
  timeout: number;
  signal?: AbortSignal;
  /** Takes a good answer as it comes, instead of its text. */
  read?: (parts: AsyncIterable<Buffer>) => Promise<void>;
}

/** The HTTP parser copies what it is given, so all sockets can read into one buffer instead of a new one each time. */
const onread = {
  buffer: Buffer.allocUnsafeSlow(2 ** 18),
  callback(this: Socket, length: number, buffer: Uint8Array) {
    this.emit('data', buffer.subarray(0, length));
  },
};

/**
 * One request that is safe to repeat. It uses `node:http` because `fetch` loads slowly and copies every chunk again.
 * Reading a large store holds this process up for longer than a time-out, or than a proxy keeps a connection.
 */
export async function call(url: URL, details: Call): Promise<{ status: number; text: string }> {
  const { body, read, ...options } = { ...details, onread };
  const { request } = url.protocol === 'https:' ? await import('node:https') : http;
  const began = performance.eventLoopUtilization();
  return new Promise((resolve, reject) => {
    let isAnswered = false;
    const outgoing = request(url, options, (response) => {
      isAnswered = true;
      const { statusCode: status = 0 } = response;
      const reading = status < 300 && read ? read(response).then(() => '') : text(response);
      resolve(reading.then((text) => ({ status, text })));
    });
    const onTimeout = () => {
      const hasWaited = performance.eventLoopUtilization(began).idle > options.timeout / 2;
      if (hasWaited) outgoing.destroy(new Error('it timed out'));
      else outgoing.socket?.setTimeout(options.timeout);
    };
    outgoing.on('socket', (socket) => {
      socket.on('timeout', onTimeout);
      outgoing.on('close', () => socket.off('timeout', onTimeout));
    });
    outgoing.on('error', (error: NodeJS.ErrnoException) => {
      const wasStale = outgoing.reusedSocket && !isAnswered && ['ECONNRESET', 'EPIPE'].includes(error.code ?? '');
      wasStale ? resolve(call(url, details)) : reject(error);
    });
    outgoing.end(body);
  });
}
