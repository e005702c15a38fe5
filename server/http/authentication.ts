import type { FastifyReply, FastifyRequest } from 'fastify';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { authenticate, type Caller, requireValidToken } from '../accounts/callers.ts';
import type { Services } from '../services.ts';
import type { App } from './app-type.ts';
import { checkSameOrigin, sessionCookieName } from './origin.ts';

type Kind = Caller['kind'];

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The kinds of caller that may use a route. Set it with `allow`. */
    callers?: readonly Kind[] | 'anyone';
  }
  interface FastifyInstance {
    /** Rethrows an error, or throws `too_fast` if this address has sent too many invalid tokens. */
    limitFailedAuth(request: FastifyRequest, reply: FastifyReply, error: unknown): Promise<never>;
  }
  interface FastifyRequest {
    /** The caller. On a WebSocket route it can be an error, which is sent once the socket is open. */
    authResult: Caller | ServiceError | null;
  }
}

/** The `config` of a route for these kinds of caller. */
export const allow = (...callers: Kind[]) => ({ callers });
export const ANYONE = { callers: 'anyone' } as const;

/** Returns the caller, or throws if it is not one of these kinds. */
export function callerOf<K extends Kind>(request: FastifyRequest, ...kinds: K[]): Extract<Caller, { kind: K }> {
  const { authResult } = request;
  if (authResult instanceof ServiceError) throw authResult;
  if (authResult && kinds.some((kind) => kind === authResult.kind)) return authResult as Extract<Caller, { kind: K }>;
  throw new ServiceError(
    'forbidden',
    `This kind of token cannot do that; use ${kinds[0] === 'user' ? 'a' : 'an'} ${kinds[0]} token.`,
  );
}

export const ownerOf = (request: FastifyRequest) => callerOf(request, 'user').userId;

/** A browser cannot set a header on a WebSocket, so a desktop link's token comes as a subprotocol. */
function bearerOf({ headers }: FastifyRequest): string | undefined {
  if (headers.authorization !== undefined) return /^Bearer +(\S+)$/i.exec(headers.authorization)?.[1] ?? '';
  return /\bapd_[\w-]+/.exec(headers['sec-websocket-protocol'] ?? '')?.[0];
}

const FAILED_AUTH_PER_MINUTE = 60;

export function authenticateRoutes(app: App, services: Services): void {
  const limiter = (max: number, keyGenerator: (request: FastifyRequest) => string) => {
    const take = app.createRateLimit({ max, timeWindow: 60_000, keyGenerator });
    return async (request: FastifyRequest, reply: FastifyReply) => {
      const limit = await take(request);
      if (limit.isAllowed || !limit.isExceeded) return;
      reply.header('retry-after', limit.ttlInSeconds);
      throw new ServiceError('too_fast', `There were too many requests; try again in ${limit.ttlInSeconds} seconds.`);
    };
  };
  const countFailedAuth = limiter(FAILED_AUTH_PER_MINUTE, (request) => request.ip);
  const countRequest = limiter(services.config.requestsPerMinute, ({ authResult }) =>
    authResult && 'tokenId' in authResult ? authResult.tokenId : '',
  );

  // Only failures are limited. Valid tokens from the same address still work, and a revoked orb is always told so.
  app.decorate('limitFailedAuth', async (request, reply, error) => {
    if (error instanceof ServiceError && error.code === 'unauthorized') await countFailedAuth(request, reply);
    throw error;
  });

  async function admit(request: FastifyRequest, reply: FastifyReply, kinds: readonly Kind[]): Promise<void> {
    const bearer = bearerOf(request);
    const secret = bearer ?? request.cookies[sessionCookieName(services)];
    if (secret === undefined) {
      throw new ServiceError('unauthorized', 'This request has no token; send one as "Authorization: Bearer <token>".');
    }
    if (bearer === undefined) checkSameOrigin(services, request);
    request.authResult = await authenticate(
      services.store.tables,
      secret,
      bearer === undefined ? 'cookie' : 'header',
    ).catch((error) => app.limitFailedAuth(request, reply, error));
    await countRequest(request, reply);
    callerOf(request, ...kinds);
  }

  app.decorateRequest('authResult', null);
  app.addHook('onRequest', async (request, reply) => {
    const { callers, isSocket } = request.routeOptions.config;
    if (request.is404 || callers === 'anyone') return;
    await admit(request, reply, callers ?? []).catch((error) => {
      if (!(isSocket && request.ws)) throw error;
      request.authResult = services.reportError(error);
    });
  });
  // Check the token again, since a client can delay its body until after a revocation. Orb tokens are checked again by
  // each operation.
  app.addHook('preHandler', async ({ authResult, method }) => {
    if (method === 'GET' || !authResult || authResult instanceof ServiceError || authResult.kind === 'orb') return;
    requireValidToken(await services.store.tables.tokens.byId(authResult.tokenId));
  });
}
