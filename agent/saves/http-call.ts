import * as http from 'node:http';
import { performance } from 'node:perf_hooks';
import { release } from '../../shared/buffers.ts';

export interface Call {
  method: string;
  headers: http.OutgoingHttpHeaders;
  body?: Buffer;
  /** How long the server may be silent. */
  timeout: number;
  signal?: AbortSignal;
  /** Takes a good answer as it comes, instead of its text. */
  onPart?: (part: Buffer) => void;
}

/**
 * One request that is safe to repeat. It uses `node:http` because `fetch` loads slowly and copies every chunk again.
 * Reading a large store holds this process up for longer than a time-out, or than a proxy keeps a connection.
 */
export async function call(url: URL, details: Call): Promise<{ status: number; text: string }> {
  const { body, onPart, ...options } = details;
  const { request } = url.protocol === 'https:' ? await import('node:https') : http;
  const began = performance.eventLoopUtilization();
  return new Promise((resolve, reject) => {
    let isAnswered = false;
    const outgoing = request(url, options, (response) => {
      isAnswered = true;
      const { statusCode: status = 0, socket } = response;
      const parts: Buffer[] = [];
      // The HTTP parser hears of each read first, and has copied it by then.
      socket.on('data', release);
      response.on('close', () => socket.off('data', release));
      response.on('data', (status < 300 && onPart) || ((part) => parts.push(part)));
      response.on('error', reject).on('end', () => resolve({ status, text: Buffer.concat(parts).toString() }));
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
