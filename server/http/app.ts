import cookie from '@fastify/cookie';
import helmet from '@fastify/helmet';
import rateLimit from '@fastify/rate-limit';
import websocket from '@fastify/websocket';
import Fastify from 'fastify';
import { serializerCompiler, type ZodTypeProvider } from 'fastify-type-provider-zod';
import * as z from 'zod';
import { MAX_MESSAGE_BYTES } from '../../shared/model/limits.ts';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import type { Services } from '../services.ts';
import { accountRoutes } from './accounts.ts';
import type { App } from './app-type.ts';
import { ANYONE, authenticateRoutes } from './authentication.ts';
import { chunkRoutes } from './chunks.ts';
import { desktopRoutes } from './desktop.ts';
import { clientError, handleErrors, sendError } from './errors.ts';
import { eventsRoute } from './events.ts';
import { parseInput } from './input.ts';
import { metricsRoute } from './metrics.ts';
import { describeRoutes } from './openapi.ts';
import { orbRoutes } from './orb.ts';
import { OrbRegistry } from './orb-registry.ts';
import { pageRoutes } from './pages.ts';
import { profileRoutes } from './profiles.ts';
import { requestRoutes } from './requests.ts';
import { saveRoutes } from './saves.ts';
import { sessionRoutes } from './sessions.ts';
import { closeSocket, Sockets } from './sockets.ts';
import { suggestionRoutes } from './suggestions.ts';
import { syncRoute } from './sync.ts';
import { threadRoutes } from './threads.ts';
import { transferRoutes } from './transfers.ts';

/** The default limit for JSON bodies. Routes that need more set their own. */
const MAX_BODY_BYTES = 256 * 1024;
const GOING_AWAY = 1001;

export async function buildApp(services: Services): Promise<App> {
  const { config, store, reportError } = services;
  const app = Fastify({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 300_000,
    trustProxy: config.trustedProxies.length > 0 && config.trustedProxies,
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, _request, reply) => sendError(reply, clientError(error) ?? reportError(error)),
  }).withTypeProvider<ZodTypeProvider>();
  app.setSerializerCompiler(serializerCompiler);
  parseInput(app);
  handleErrors(app, services);

  await app.register(helmet, { contentSecurityPolicy: { directives: { upgradeInsecureRequests: null } } });
  await app.register(cookie);
  await app.register(rateLimit, { global: false });
  await app.register(websocket, {
    options: { maxPayload: MAX_MESSAGE_BYTES },
    // The library has already sent the close code that says what was wrong with the frame.
    errorHandler: (_error, socket) => closeSocket(socket),
    async preClose() {
      const closing = [...app.websocketServer.clients].map((socket) => {
        closeSocket(socket, GOING_AWAY);
        return new Promise((closed) => socket.once('close', closed));
      });
      app.websocketServer.close();
      await Promise.all(closing);
    },
  });
  authenticateRoutes(app, services);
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
    requestRoutes,
    saveRoutes,
    chunkRoutes,
    transferRoutes,
  ]) {
    routes(app, services);
  }

  const sockets = new Sockets(app, services);
  const orbRegistry = new OrbRegistry(services);
  app.addHook('onClose', async () => orbRegistry.stop());
  metricsRoute(app, services, sockets, orbRegistry);
  syncRoute(sockets, orbRegistry);
  desktopRoutes(sockets, orbRegistry, services);
  eventsRoute(sockets, services);
  await pageRoutes(app);
  return app;
}
