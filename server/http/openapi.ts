import swagger from '@fastify/swagger';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import { version } from '../../package.json';
import { ErrorBody } from '../../shared/protocol/errors.ts';
import type { App } from './app-type.ts';
import { ANYONE } from './authentication.ts';

/** Serves the OpenAPI document. `x-callers` and `x-websocket` come from the settings that the routes enforce. */
export async function describeRoutes(app: App): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'amp-profile', version },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
    transform: (input) => {
      const { callers, isSocket } = input.route.config ?? {};
      const response = { ...(input.schema?.response as object), default: ErrorBody };
      const { schema, url } = jsonSchemaTransform({ ...input, schema: { ...input.schema, response } });
      const access = { security: callers === 'anyone' ? [] : [{ token: [] }], 'x-callers': callers };
      return { url, schema: { ...schema, ...access, ...(isSocket && { 'x-websocket': true }) } };
    },
  });
  app.get('/openapi.json', { config: ANYONE, schema: { summary: 'This document' } }, async () => app.swagger());
}
