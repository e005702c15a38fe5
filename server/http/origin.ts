import type { FastifyRequest } from 'fastify';
import { isLoopback, SESSION_COOKIE } from '../../shared/model/never-sync.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { originOf } from '../config/config.ts';
import type { Services } from '../services.ts';

// The service's own origin, and the browser's cookie, which counts only there.

export function originFor({ config }: Services, request: FastifyRequest): string {
  return originOf(config, request.socket.localPort);
}

/** Over HTTPS the prefix keeps a neighbouring subdomain from planting one. */
export function sessionCookieName({ config }: Services): string {
  return config.publicUrl?.startsWith('https:') ? `__Host-${SESSION_COOKIE}` : SESSION_COOKIE;
}

/** X7. The host check stops a foreign name that was pointed at this address. */
export function checkSameOrigin(services: Services, request: FastifyRequest): void {
  const own = new URL(originFor(services, request));
  const { host = '', origin, 'sec-fetch-site': from } = request.headers;
  const asked = URL.canParse(`${own.protocol}//${host}`) ? new URL(`${own.protocol}//${host}`) : undefined;
  const isAlias = !services.config.publicUrl && asked && isLoopback(asked.hostname) && isLoopback(own.hostname);
  // A browser names the origin on everything but a plain read.
  const isPlainRead = ['GET', 'HEAD'].includes(request.method) && !request.headers.upgrade;
  const isOwnPage = origin
    ? origin === asked?.origin
    : isPlainRead && (!from || ['same-origin', 'none'].includes(`${from}`));
  if (!isOwnPage || !(asked?.host === own.host || isAlias)) {
    throw new ServiceError(
      'forbidden',
      `This request did not come from the service's own pages; open ${own.origin}, or set PUBLIC_URL.`,
    );
  }
}
