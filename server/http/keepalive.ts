import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';

/** A running orb sends something every five or six seconds. */
const SILENCE_MS = 10_000;
const RECEIVING_MS = 1000;

/** Pings a socket, and terminates it if nothing arrives. This is faster than the periodic ping in sockets.ts. */
export function dropIfSilent(socket: WebSocket, tcp: Socket): void {
  const { bytesRead } = tcp;
  socket.ping();
  setTimeout(() => tcp.bytesRead === bytesRead && !socket.isPaused && socket.terminate(), SILENCE_MS).unref();
}

/**
 * Sends a pong each second while a long message arrives. Network buffers absorb megabytes at once, so without this the
 * sender could not tell a slow link from a dead one.
 */
export function confirmLongMessages(socket: WebSocket, tcp: Socket): void {
  let quietSince = performance.now();
  const restart = () => {
    quietSince = performance.now();
  };
  socket.on('message', restart).on('ping', restart).on('pong', restart);
  tcp.on('data', () => {
    if (performance.now() - quietSince < RECEIVING_MS) return;
    restart();
    socket.pong('receiving');
  });
}
