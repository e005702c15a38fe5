import type { FastifyReply } from 'fastify';
import { ERROR_STATUS, ServiceError } from '../../shared/protocol/errors.ts';
import type { Services } from '../services.ts';
import type { App } from './app-type.ts';

export function sendError(reply: FastifyReply, { code, message }: ServiceError): FastifyReply {
  return reply
    .status(ERROR_STATUS[code])
    .type('application/json')
    .send(JSON.stringify({ error: { code, message } }));
}

/** Converts a 4xx error from Fastify or its plugins to a ServiceError. */
export function clientError(error: unknown): ServiceError | undefined {
  if (error instanceof ServiceError) return undefined;
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : 500;
  if (status === 413) return new ServiceError('too_large', 'The request is larger than this route takes; send less.');
  if (status >= 500) return undefined;
  return new ServiceError(
    'bad_request',
    'The request could not be read; send a valid address, and JSON as application/json.',
  );
}

export function handleErrors(app: App, { reportError }: Services): void {
  app.setErrorHandler((error, _request, reply) => sendError(reply, clientError(error) ?? reportError(error)));
  app.setNotFoundHandler((_request, reply) =>
    sendError(reply, new ServiceError('not_found', 'There is no such route; see /openapi.json for the list.')),
  );
}
