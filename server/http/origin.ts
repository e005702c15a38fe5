import type { FastifyRequest } from 'fastify';
import { isLoopback, SESSION_COOKIE } from '../../shared/model/never-sync.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { originOf } from '../config/config.ts';
import type { Services } from '../services.ts';

// The server's own origin, and the same-origin check that protects the session cookie.

export function originFor({ config }: Services, request: FastifyRequest): string {
  return originOf(config, request.socket.localPort);
}

/** Over HTTPS, the `__Host-` prefix stops a sibling subdomain from setting this cookie. */
export function sessionCookieName({ config }: Services): string {
  return config.publicUrl?.startsWith('https:') ? `__Host-${SESSION_COOKIE}` : SESSION_COOKIE;
}

/** Protects the session cookie against CSRF (X7). The check of the Host header stops DNS rebinding. */
export function checkSameOrigin(services: Services, request: FastifyRequest): void {
  const own = new URL(originFor(services, request));
  const { host = '', origin, 'sec-fetch-site': from } = request.headers;
  const asked = URL.canParse(`${own.protocol}//${host}`) ? new URL(`${own.protocol}//${host}`) : undefined;
  const isAlias = !services.config.publicUrl && asked && isLoopback(asked.hostname) && isLoopback(own.hostname);
  // Browsers send an Origin header with every request except a plain GET or HEAD.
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
