import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';

/** An orb that runs sends something every five or six seconds. */
const SILENCE_MS = 10_000;
const RECEIVING_MS = 1000;

/** Ends a socket from which nothing comes, sooner than the pings that all sockets get. */
export function dropIfSilent(socket: WebSocket, tcp: Socket): void {
  const { bytesRead } = tcp;
  socket.ping();
  setTimeout(() => tcp.bytesRead === bytesRead && !socket.isPaused && socket.terminate(), SILENCE_MS).unref();
}

/**
 * Sends a pong each second while a long message arrives. Buffers on the way take megabytes at once, so the sender
 * cannot otherwise tell a slow link from a dead one.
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
