import { Readable } from 'node:stream';
import type { FastifyRequest } from 'fastify';
import * as z from 'zod';
import {
  CheckReply,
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
import type { App } from './app-type.ts';
import { allow, callerOf } from './authentication.ts';

const params = z.object({ profileId: NameOrId });

type ProfileRequest = FastifyRequest<{ Params: z.infer<typeof params> }>;

export function saveRoutes(app: App, { orbs, saves }: Services): void {
  const config = allow('orb');
  const manifest = { config, bodyLimit: MAX_MANIFEST_BYTES };
  const authorize = (request: ProfileRequest, access: 'read' | 'write') =>
    orbs.authorize(callerOf(request, 'orb'), request.params.profileId, access);

  app.get(
    '/v1/saves/:profileId/head',
    { config, schema: { summary: "Show the revision of a profile's saves", params, response: { 200: SaveHead } } },
    async (request) => {
      await authorize(request, 'read');
      const { revision } = await (await saves.tableOf(request.params.profileId)).head();
      return { format: SAVE_FORMAT, revision };
    },
  );
  app.get(
    '/v1/saves/:profileId',
    { config, schema: { summary: "List a profile's saved units", params, response: { 200: SavedUnits } } },
    async (request, reply) => {
      await authorize(request, 'read');
      // The stream is already JSON text that matches the response schema.
      const text = Readable.from(saves.list(request.params.profileId), { objectMode: false });
      return reply.type('application/json').send(text as never);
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
    async (request) => {
      await authorize(request, 'write');
      return saves.commit(request.params.profileId, callerOf(request, 'orb').threadId, request.body);
    },
  );
}
