import type { Services } from '../services.ts';
import { callerOf } from './authentication.ts';
import { watchAuthorization } from './socket-authorization.ts';
import type { Sockets } from './sockets.ts';

/** Throttles notifications, so that busy orbs do not make the web app fetch continuously. */
const QUIET_MS = 200;
const CHANGED = JSON.stringify({ type: 'changed' });

/** Tells the web app only that something has changed. The page then fetches what it shows (U6). */
export function eventsRoute(sockets: Sockets, services: Services): void {
  const { bus, tables } = services.store;
  const schema = { summary: 'A WebSocket that says `changed` whenever something of the user has' };
  sockets.route('/v1/events', ['user'], schema, (socket, request) => {
    const caller = callerOf(request, 'user');
    let profileIds: Set<string> | undefined;
    let state: 'idle' | 'quiet' | 'due' = 'idle';
    const changed = () => {
      if (state !== 'idle') state = 'due';
      else {
        if (socket.bufferedAmount === 0) socket.send(CHANGED);
        state = 'quiet';
        setTimeout(() => {
          const isDue = state === 'due';
          state = 'idle';
          if (isDue) changed();
        }, QUIET_MS).unref();
      }
    };

    watchAuthorization(services, socket, caller, async () => {
      const known = profileIds;
      profileIds = new Set((await tables.profiles.ofOwner(caller.userId)).map(({ id }) => id));
      // Events for a profile were ignored until it was in `profileIds`, so notify now.
      if (!known || [...profileIds].some((id) => !known.has(id))) changed();
    });
    const stops = [
      bus.on('owner', ({ userId }) => userId === caller.userId && changed()),
      bus.on(
        'sites',
        (moved) => moved.some(({ profileId, notable }) => notable && profileIds?.has(profileId)) && changed(),
      ),
      bus.on('rejoined', changed),
    ];
    socket.once('close', () => {
      for (const stop of stops) stop();
    });
  });
}
