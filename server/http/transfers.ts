import { Readable } from 'node:stream';
import { MAX_MESSAGE_BYTES } from '../../shared/model/limits.ts';
import { ImportBatch, ImportReport, ItemList } from '../../shared/protocol/transfers.ts';
import type { Services } from '../services.ts';
import { type App, profileParams as params } from './app-type.ts';
import { allow, ownerOf } from './authentication.ts';

export function transferRoutes(app: App, { profiles, transfers }: Services): void {
  const config = allow('user');

  app.post(
    '/v1/profiles/:profile/import',
    {
      config,
      bodyLimit: MAX_MESSAGE_BYTES,
      schema: {
        summary: 'Import cookies, local storage and passwords',
        params,
        body: ImportBatch,
        response: { 200: ImportReport },
      },
    },
    async (request) => transfers.import(await profiles.find(ownerOf(request), request.params.profile), request.body),
  );
  app.get(
    '/v1/profiles/:profile/export',
    { config, schema: { summary: 'Export cookies and local storage', params, response: { 200: ItemList } } },
    async (request, reply) => {
      const { id } = await profiles.find(ownerOf(request), request.params.profile);
      // The stream is already JSON text that matches the response schema.
      return reply.type('application/json').send(Readable.from(transfers.export(id), { objectMode: false }) as never);
    },
  );
}
