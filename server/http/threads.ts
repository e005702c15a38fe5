import type { FastifyRequest } from 'fastify';
import * as z from 'zod';
import { Line } from '../../shared/protocol/text.ts';
import {
  CreatedThread,
  IdToken,
  Link,
  NewThread,
  OrbToken,
  Thread,
  ThreadEnding,
  ThreadList,
  ThreadPatch,
} from '../../shared/protocol/threads.ts';
import type { Services } from '../services.ts';
import { type App, NO_CONTENT, orEmpty, idParams as params } from './app-type.ts';
import { ANYONE, allow, callerOf, ownerOf } from './authentication.ts';
import { originFor } from './origin.ts';

export function threadRoutes(app: App, services: Services): void {
  const { threads, tokens } = services;
  const config = allow('user');
  // `npm start` listens for this event. A caller with a bearer token is a host, which runs its own orbs.
  const requestLocalOrb = (request: FastifyRequest, threadId: string, orbToken: string | null) =>
    (!orbToken || !request.headers.authorization) && services.store.bus.publish('orbWanted', { threadId, orbToken });

  app.post(
    '/v1/threads',
    {
      config: allow('user', 'enrol'),
      schema: {
        summary: 'Create a thread and its orb token',
        body: orEmpty(NewThread),
        response: { 201: CreatedThread },
      },
    },
    async (request, reply) => {
      const created = await threads.create(callerOf(request, 'user', 'enrol'), request.body);
      await requestLocalOrb(request, created.id, created.orbToken);
      return reply.status(201).send(created);
    },
  );
  app.post(
    '/v1/enrol',
    {
      config: ANYONE,
      schema: { summary: "Trade an orb's OIDC ID token for its orb token", body: IdToken, response: { 200: OrbToken } },
    },
    (request, reply) =>
      services.enrolment.enrol(request.body.idToken).catch((error) => app.limitFailedAuth(request, reply, error)),
  );
  app.get(
    '/v1/threads',
    {
      config,
      schema: {
        summary: 'List threads',
        querystring: z.object({ externalId: Line.optional() }),
        response: { 200: ThreadList },
      },
    },
    async (request) => ({ threads: await threads.list(ownerOf(request), request.query.externalId) }),
  );
  app.get(
    '/v1/threads/:id',
    { config, schema: { summary: 'Show a thread', params, response: { 200: Thread } } },
    (request) => threads.get(ownerOf(request), request.params.id),
  );
  app.patch(
    '/v1/threads/:id',
    {
      config,
      schema: { summary: 'Change a thread, if the guard agrees', params, body: ThreadPatch, response: { 200: Thread } },
    },
    (request) => threads.update(ownerOf(request), request.params.id, request.body),
  );
  app.delete(
    '/v1/threads/:id',
    {
      config,
      schema: {
        summary: 'Let an online orb save, then delete the thread and revoke its orb token',
        params,
        querystring: ThreadEnding,
        response: NO_CONTENT,
      },
    },
    async (request, reply) => {
      await threads.delete(ownerOf(request), request.params.id, request.query);
      await requestLocalOrb(request, request.params.id, null);
      return reply.status(204).send();
    },
  );
  app.post(
    '/v1/threads/:id/reset',
    {
      config,
      schema: {
        summary: 'Let an online orb save, then declare the orb fresh and replace its token',
        params,
        querystring: ThreadEnding,
        response: { 200: OrbToken },
      },
    },
    async (request) => {
      const reset = await threads.reset(ownerOf(request), request.params.id, request.query);
      await requestLocalOrb(request, request.params.id, reset.orbToken);
      return reset;
    },
  );
  app.post(
    '/v1/threads/:id/desktop-link',
    { config, schema: { summary: "Make a short-lived link to a thread's Desktop", params, response: { 200: Link } } },
    async (request) => {
      const { secret, expiresAt } = await tokens.desktopLink(ownerOf(request), request.params.id);
      const url = `${originFor(services, request)}/desktop/${request.params.id}#${secret}`;
      return { url, expiresAt: new Date(expiresAt).toISOString() };
    },
  );
}
