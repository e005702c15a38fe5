import type { FastifyRequest } from 'fastify';
import { AskedSignIn, NewSignInRequest, RequestAnswer, SignInRequestList } from '../../shared/protocol/requests.ts';
import type { Services } from '../services.ts';
import { requestPath } from '../webhook/messages.ts';
import { type App, NO_CONTENT, idParams as params } from './app-type.ts';
import { allow, callerOf, ownerOf } from './authentication.ts';
import { closingSignalOf, WaitQuery } from './closing.ts';
import { originFor } from './origin.ts';

export function requestRoutes(app: App, services: Services): void {
  const { requests } = services;
  const closing = closingSignalOf(app);
  const withLink = (request: FastifyRequest, asked: Omit<AskedSignIn, 'link'>) => ({
    ...asked,
    link: originFor(services, request) + requestPath(asked.id),
  });

  app.post(
    '/v1/orb/requests',
    {
      config: allow('orb'),
      schema: { summary: 'Ask the owner to sign in', body: NewSignInRequest, response: { 200: AskedSignIn } },
    },
    async (request) => withLink(request, await requests.ask(callerOf(request, 'orb'), request.body)),
  );
  app.get(
    '/v1/orb/requests/:id',
    {
      config: allow('orb'),
      schema: {
        summary: 'Show a request, or wait a while for its end',
        params,
        querystring: WaitQuery,
        response: { 200: AskedSignIn },
      },
    },
    async (request) =>
      withLink(
        request,
        await requests.get(callerOf(request, 'orb'), request.params.id, request.query.wait ? closing : undefined),
      ),
  );
  app.get(
    '/v1/requests',
    {
      config: allow('user'),
      schema: { summary: 'List open requests to sign in', response: { 200: SignInRequestList } },
    },
    async (request) => ({ requests: await requests.listOpen(ownerOf(request)) }),
  );
  app.post(
    '/v1/requests/:id/answer',
    {
      config: allow('user'),
      schema: { summary: 'End a request as done or declined', params, body: RequestAnswer, response: NO_CONTENT },
    },
    async (request, reply) => {
      await requests.answer(ownerOf(request), request.params.id, request.body);
      return reply.status(204).send();
    },
  );
}
