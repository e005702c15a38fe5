import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { FastifyRequest } from 'fastify';
import * as z from 'zod';
import { ServiceError } from '../../shared/protocol/errors.ts';
import {
  CheckReply,
  ChunkId,
  CommitReply,
  MAX_MANIFEST_BYTES,
  SAVE_FORMAT,
  SaveCheck,
  SaveCommit,
  SavedUnits,
  SaveHead,
} from '../../shared/protocol/saves.ts';
import { NameOrId } from '../../shared/protocol/text.ts';
import type { Services } from '../services.ts';
import { allow, callerOf } from './access.ts';
import { type App, NO_CONTENT } from './app-type.ts';

const params = z.object({ profileId: NameOrId });
const chunkParams = params.extend({ id: ChunkId });
const BYTES = 'application/octet-stream';

type ProfileRequest = FastifyRequest<{ Params: z.infer<typeof params> }>;

async function* partsOf(body: Readable): AsyncGenerator<Buffer> {
  try {
    yield* body.iterator({ destroyOnReturn: false });
  } catch {
    throw new ServiceError('bad_request', 'The chunk was cut short; send it again.');
  } finally {
    // The rest of one that is refused is skipped, so that the answer gets through.
    body.resume();
  }
}

export function saveRoutes(app: App, { orbs, saves }: Services): void {
  const config = allow('orb');
  const manifest = { config, bodyLimit: MAX_MANIFEST_BYTES };
  const authorize = (request: ProfileRequest, access: 'read' | 'write') =>
    orbs.authorize(callerOf(request, 'orb'), request.params.profileId, access);
  const tableFor = async (request: ProfileRequest, access: 'read' | 'write') => {
    await authorize(request, access);
    return saves.tableOf(request.params.profileId);
  };
  app.addContentTypeParser(BYTES, (_request, _body, done) => done(null));

  app.get(
    '/v1/saves/:profileId/head',
    { config, schema: { summary: "Show the revision of a profile's saves", params, response: { 200: SaveHead } } },
    async (request) => ({ format: SAVE_FORMAT, revision: (await (await tableFor(request, 'read')).head()).revision }),
  );
  app.get(
    '/v1/saves/:profileId',
    { config, schema: { summary: "List a profile's saved units", params, response: { 200: SavedUnits } } },
    async (request) => {
      await authorize(request, 'read');
      return saves.list(request.params.profileId);
    },
  );
  app.post(
    '/v1/saves/:profileId/check',
    {
      ...manifest,
      schema: {
        summary: 'Ask which units a save could change',
        params,
        body: SaveCheck,
        response: { 200: CheckReply },
      },
    },
    async (request) => {
      await authorize(request, 'write');
      return { verdicts: await saves.check(request.params.profileId, request.body.intents) };
    },
  );
  app.post(
    '/v1/saves/:profileId',
    { ...manifest, schema: { summary: 'Commit a save', params, body: SaveCommit, response: { 200: CommitReply } } },
    async (request) =>
      saves.commit(
        request.params.profileId,
        callerOf(request, 'orb').threadId,
        request.body,
        await authorize(request, 'write'),
      ),
  );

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
    {
      config,
      schema: { summary: 'Upload a chunk', params: chunkParams, consumes: [BYTES], response: NO_CONTENT },
    },
    async (request, reply) => {
      await saves.chunks.write(await tableFor(request, 'write'), request.params.id, partsOf(request.raw));
      return reply.status(204).send();
    },
  );
  app.get(
    '/v1/saves/:profileId/chunks/:id',
    { config, schema: { summary: 'Download a chunk', params: chunkParams, produces: [BYTES] } },
    async (request, reply) => {
      // An orb that hangs up is no fault of the server's.
      const send = (bytes: Buffer) => finished(reply.type(BYTES).send(bytes).raw).catch(() => {});
      await saves.chunks.read(await tableFor(request, 'read'), request.params.id, send);
      return reply;
    },
  );
}
