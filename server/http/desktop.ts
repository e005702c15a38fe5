import * as z from 'zod';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { activeThreadOf } from '../accounts/orbs.ts';
import { findThread } from '../accounts/threads.ts';
import { randomName } from '../crypto/ids.ts';
import type { Services } from '../services.ts';
import { idParams as params } from './app-type.ts';
import { callerOf } from './authentication.ts';
import { DesktopRelay } from './desktop-relay.ts';
import type { OrbRegistry } from './orb-registry.ts';
import { watchAuthorization } from './socket-authorization.ts';
import { closeSocket, type Sockets } from './sockets.ts';

const SERVICE_RESTART = 1012;

export function desktopRoutes(sockets: Sockets, orbRegistry: OrbRegistry, services: Services): void {
  const { bus, tables } = services.store;
  const relay = new DesktopRelay(bus);
  bus.on('watch', ({ threadId, ...watch }) => {
    for (const connection of orbRegistry.connectionsOf(threadId)) connection.send({ type: 'watch', ...watch });
  });

  const viewing = { summary: "A WebSocket that shows and drives a thread's Chrome", params };
  sockets.route('/v1/threads/:id/desktop', ['user', 'desktop'], viewing, (socket, request) => {
    const caller = callerOf(request, 'user', 'desktop');
    const threadId = params.parse(request.params).id;
    const session = randomName();
    let attached: { generation: number; isPaired(): boolean } | undefined;

    watchAuthorization(services, socket, caller, async () => {
      const isForAnother = caller.kind === 'desktop' && caller.threadId !== threadId;
      const { generation, archived } = await findThread(tables, caller.userId, isForAnother ? '' : threadId);
      if (caller.kind === 'desktop' && caller.generation !== generation) {
        throw new ServiceError('unauthorized', "This link ended when the thread's profile changed; ask for a new one.");
      }
      if (socket.readyState !== socket.OPEN) return;
      attached ??= { generation, ...relay.attach(socket, threadId, session, 'viewer') };
      if (attached.generation !== generation || (archived && attached.isPaired())) closeSocket(socket, SERVICE_RESTART);
      else if (!archived && !attached.isPaired()) await bus.publish('watch', { threadId, session, generation });
    });
  });

  const serving = {
    summary: 'The WebSocket that an orb opens for a viewer',
    params: z.object({ session: params.shape.id }),
  };
  sockets.route('/v1/orb/desktop/:session', ['orb'], serving, (socket, request) => {
    const caller = callerOf(request, 'orb');
    relay.attach(socket, caller.threadId, serving.params.parse(request.params).session, 'orb');
    watchAuthorization(services, socket, caller, async () => void (await activeThreadOf(tables, caller)));
  });
}
