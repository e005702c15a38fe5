import type { ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { FastifyRequest } from 'fastify';
import * as z from 'zod';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { CHUNK_LENGTH_BYTES, ChunkDownload, ChunkId } from '../../shared/protocol/saves.ts';
import { NameOrId } from '../../shared/protocol/text.ts';
import { DamagedDataError } from '../crypto/secret-key.ts';
import type { Services } from '../services.ts';
import { type App, NO_CONTENT } from './app-type.ts';
import { allow, callerOf } from './authentication.ts';

const params = z.object({ profileId: NameOrId });
const chunkParams = params.extend({ id: ChunkId });
const BYTES = 'application/octet-stream';
/** How often a running download checks that its orb still has the profile (X1). */
const AUTHORIZED_MS = 500;
const SILENCE_MS = 120_000;

async function* partsOf(body: Readable): AsyncGenerator<Buffer> {
  try {
    yield* body.iterator({ destroyOnReturn: false });
  } catch {
    throw new ServiceError('bad_request', 'The chunk was cut short; send it again.');
  } finally {
    // Drain the rest of a rejected upload, so that the client receives the response.
    body.resume();
  }
}

/** Writes a chunk after its length, and resolves once it is flushed, so that a slow client holds only one chunk. */
function sendChunk(response: ServerResponse, bytes: Buffer): Promise<void> {
  const length = Buffer.alloc(CHUNK_LENGTH_BYTES);
  length.writeUInt32BE(bytes.length);
  return new Promise((resolve, reject) => {
    const hungUp = () => reject(new ServiceError('bad_request', 'The download was given up; ask for it again.'));
    response.once('close', hungUp).write(length);
    response.write(bytes, (error) => {
      response.off('close', hungUp);
      error ? hungUp() : resolve();
    });
  });
}

export function chunkRoutes(app: App, { orbs, saves, reportError }: Services): void {
  const config = allow('orb');
  const tableFor = async (request: FastifyRequest<{ Params: z.infer<typeof params> }>, access: 'read' | 'write') => {
    await orbs.authorize(callerOf(request, 'orb'), request.params.profileId, access);
    return saves.tableOf(request.params.profileId);
  };
  app.addContentTypeParser(BYTES, (_request, _body, done) => done(null));

  app.post(
    '/v1/saves/:profileId/chunks/:id/keep',
    {
      config,
      schema: {
        summary: 'Keep a chunk for a save, and say if it is there',
        params: chunkParams,
        response: { 200: z.boolean() },
      },
    },
    async (request) => saves.chunks.keep(await tableFor(request, 'write'), request.params.id),
  );
  app.put(
    '/v1/saves/:profileId/chunks/:id',
    { config, schema: { summary: 'Upload a chunk', params: chunkParams, consumes: [BYTES], response: NO_CONTENT } },
    async (request, reply) => {
      await saves.chunks.write(await tableFor(request, 'write'), request.params.id, partsOf(request.raw));
      return reply.status(204).send();
    },
  );
  app.post(
    '/v1/saves/:profileId/chunks',
    {
      config,
      schema: { summary: 'Download chunks, each after its length', params, body: ChunkDownload, produces: [BYTES] },
    },
    async (request, reply) => {
      const table = await tableFor(request, 'read');
      const response = reply.hijack().raw.writeHead(200, { 'content-type': BYTES, 'cache-control': 'no-store' });
      response.setTimeout(SILENCE_MS, () => response.destroy());
      let authorizedAt = performance.now();
      try {
        for await (const { bytes } of saves.chunks.read(table, request.body.ids)) {
          if (performance.now() - authorizedAt > AUTHORIZED_MS)
            authorizedAt = await tableFor(request, 'read').then(() => performance.now());
          if (!bytes) reportError(new DamagedDataError('A chunk'));
          await sendChunk(response, bytes ?? Buffer.alloc(0));
        }
        response.end();
      } catch (error) {
        reportError(error);
        response.destroy();
      }
    },
  );
}
