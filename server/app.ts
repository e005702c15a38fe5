import cookie from '@fastify/cookie';
import helmet from '@fastify/helmet';
import rateLimit from '@fastify/rate-limit';
import websocket from '@fastify/websocket';
import Fastify from 'fastify';
import { serializerCompiler, type ZodTypeProvider } from 'fastify-type-provider-zod';
import * as z from 'zod';
import { MAX_MESSAGE_BYTES } from '../shared/model/limits.ts';
import { PROTOCOL_VERSION } from '../shared/protocol/sync.ts';
import { Fleet } from './accounts/fleet.ts';
import { ANYONE, guardRoutes } from './http/access.ts';
import { accountRoutes } from './http/accounts.ts';
import type { App } from './http/app-type.ts';
import { chunkRoutes } from './http/chunks.ts';
import { desktopRoutes } from './http/desktop.ts';
import { answerErrors, callersFault, sendError } from './http/errors.ts';
import { eventsRoute } from './http/events.ts';
import { parseInput } from './http/input.ts';
import { observe } from './http/metrics.ts';
import { describeRoutes } from './http/openapi.ts';
import { orbRoutes } from './http/orb.ts';
import { pageRoutes } from './http/pages.ts';
import { profileRoutes } from './http/profiles.ts';
import { saveRoutes } from './http/saves.ts';
import { sessionRoutes } from './http/sessions.ts';
import { hangUp, Sockets } from './http/sockets.ts';
import { suggestionRoutes } from './http/suggestions.ts';
import { syncRoute } from './http/sync.ts';
import { threadRoutes } from './http/threads.ts';
import { transferRoutes } from './http/transfers.ts';
import type { Services } from './services.ts';

/** For JSON bodies. A route that takes more says so itself. */
const MAX_BODY_BYTES = 256 * 1024;
const GOING_AWAY = 1001;

export async function buildApp(services: Services): Promise<App> {
  const { config, store, report } = services;
  const app = Fastify({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 300_000,
    trustProxy: config.trustedProxies.length > 0 && config.trustedProxies,
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, _request, reply) => sendError(reply, callersFault(error) ?? report(error)),
  }).withTypeProvider<ZodTypeProvider>();
  app.setSerializerCompiler(serializerCompiler);
  parseInput(app);
  answerErrors(app, services);

  await app.register(helmet, { contentSecurityPolicy: { directives: { upgradeInsecureRequests: null } } });
  await app.register(cookie);
  await app.register(rateLimit, { global: false });
  await app.register(websocket, {
    options: { maxPayload: MAX_MESSAGE_BYTES },
    // The library has already sent the close code that says what was wrong with the frame.
    errorHandler: (_error, socket) => hangUp(socket),
    async preClose() {
      const closing = [...app.websocketServer.clients].map((socket) => {
        hangUp(socket, GOING_AWAY);
        return new Promise((closed) => socket.once('close', closed));
      });
      app.websocketServer.close();
      await Promise.all(closing);
    },
  });
  guardRoutes(app, services);
  app.addHook('onRequest', async (_request, reply) => void reply.header('cache-control', 'no-store'));
  await describeRoutes(app);

  const health = {
    summary: 'Answer 200 when ready',
    response: { 200: z.object({ ok: z.literal(true), protocol: z.int() }) },
  };
  app.get('/healthz', { config: ANYONE, schema: health }, () =>
    store.ping().then(() => ({ ok: true as const, protocol: PROTOCOL_VERSION })),
  );
  for (const routes of [
    accountRoutes,
    sessionRoutes,
    profileRoutes,
    threadRoutes,
    orbRoutes,
    suggestionRoutes,
    saveRoutes,
    chunkRoutes,
    transferRoutes,
  ]) {
    routes(app, services);
  }

  const sockets = new Sockets(app, services);
  const fleet = new Fleet(services);
  app.addHook('onClose', async () => fleet.stop());
  observe(app, services, sockets, fleet);
  syncRoute(sockets, fleet);
  desktopRoutes(sockets, fleet, services);
  eventsRoute(sockets, services);
  await pageRoutes(app);
  return app;
}
