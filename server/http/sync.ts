import { PART_SIZE } from '../../shared/model/limits.ts';
import { badMessage } from '../sync/messages.ts';
import { callerOf } from './authentication.ts';
import { confirmLongMessages, dropIfSilent } from './keepalive.ts';
import type { OrbRegistry } from './orb-registry.ts';
import { SocketTransport } from './socket-transport.ts';
import type { Sockets } from './sockets.ts';

/** Backpressure: the socket is paused while an orb has this many unprocessed bytes (D5). */
const MAX_UNFINISHED_BYTES = 2 * PART_SIZE;
const MESSAGE_COST = 16 * 1024;
const HELLO_MS = 10_000;

export function syncRoute(sockets: Sockets, orbRegistry: OrbRegistry): void {
  sockets.route('/v1/sync', ['orb'], { summary: "The orbs' WebSocket" }, (socket, request) => {
    const tcp = request.raw.socket;
    const transport = new SocketTransport(socket, tcp);
    const { connection, leave } = orbRegistry.join(callerOf(request, 'orb'), transport, () =>
      dropIfSilent(socket, tcp),
    );
    confirmLongMessages(socket, tcp);
    const silence = setTimeout(() => connection.fail(badMessage('no hello')), HELLO_MS);
    let unfinished = 0;

    socket.once('message', () => clearTimeout(silence));
    socket.on('message', async (data: Buffer) => {
      const cost = data.length + MESSAGE_COST;
      unfinished += cost;
      if (unfinished > MAX_UNFINISHED_BYTES) socket.pause();
      await connection.receive(data.toString());
      // Replies that the orb has not read also keep the socket paused.
      if (transport.buffered > MAX_UNFINISHED_BYTES) await transport.drained();
      unfinished -= cost;
      if (socket.isPaused && unfinished <= MAX_UNFINISHED_BYTES) socket.resume();
    });
    socket.once('close', () => {
      clearTimeout(silence);
      leave();
    });
  });
}
