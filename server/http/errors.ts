import type { FastifyReply } from 'fastify';
import { hasZodFastifySchemaValidationErrors } from 'fastify-type-provider-zod';
import { ERROR_STATUS, ServiceError } from '../../shared/protocol/errors.ts';
import type { Services } from '../services.ts';
import type { App } from './app-type.ts';

export function sendError(reply: FastifyReply, { code, message }: ServiceError): FastifyReply {
  return reply
    .status(ERROR_STATUS[code])
    .type('application/json')
    .send(JSON.stringify({ error: { code, message } }));
}

/** What Fastify and its plugins refuse by themselves. */
export function callersFault(error: unknown): ServiceError | undefined {
  if (hasZodFastifySchemaValidationErrors(error)) {
    const { instancePath = '', message = '' } = error.validation[0] ?? {};
    // Our own rules are whole sentences; zod's need the field and a next step.
    if (message.endsWith('.')) return new ServiceError('bad_request', message);
    const field = instancePath.length > 1 ? `The field "${instancePath.slice(1, 80)}"` : 'The request';
    return new ServiceError('bad_request', `${field} is not valid (${message.slice(0, 200)}); see /openapi.json.`);
  }
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : 500;
  if (status === 413) return new ServiceError('too_large', 'The request is larger than this route takes; send less.');
  if (status >= 500) return undefined;
  return new ServiceError(
    'bad_request',
    'The request could not be read; send a valid address, and JSON as application/json.',
  );
}

export function answerErrors(app: App, { report }: Services): void {
  app.setErrorHandler((error, _request, reply) => sendError(reply, callersFault(error) ?? report(error)));
  app.setNotFoundHandler((_request, reply) =>
    sendError(reply, new ServiceError('not_found', 'There is no such route; see /openapi.json for the list.')),
  );
  // Many clients name JSON on a request that has no body.
  const parseJson = app.getDefaultJsonParser('error', 'error');
  app.addContentTypeParser('application/json', { parseAs: 'string' }, (request, body, done) =>
    body.length === 0 ? done(null, undefined) : parseJson(request, body.toString(), done),
  );
}
