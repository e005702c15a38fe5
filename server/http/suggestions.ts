import { NewSuggestion, Suggestion, SuggestionAnswer, SuggestionList } from '../../shared/protocol/suggestions.ts';
import type { Services } from '../services.ts';
import { type App, idParams as params } from './app-type.ts';
import { allow, callerOf, ownerOf } from './authentication.ts';
import { closingSignalOf, WaitQuery } from './closing.ts';

export function suggestionRoutes(app: App, { suggestions }: Services): void {
  const closing = closingSignalOf(app);

  app.post(
    '/v1/orb/suggestions',
    {
      config: allow('orb'),
      schema: { summary: 'Suggest a new profile', body: NewSuggestion, response: { 201: Suggestion } },
    },
    async (request, reply) =>
      reply.status(201).send(await suggestions.suggest(callerOf(request, 'orb'), request.body.name)),
  );
  app.get(
    '/v1/orb/suggestions/:id',
    {
      config: allow('orb'),
      schema: {
        summary: 'Show a suggestion, or wait a while for its answer',
        params,
        querystring: WaitQuery,
        response: { 200: Suggestion },
      },
    },
    (request) => suggestions.get(callerOf(request, 'orb'), request.params.id, request.query.wait ? closing : undefined),
  );
  app.get(
    '/v1/suggestions',
    { config: allow('user'), schema: { summary: 'List open suggestions', response: { 200: SuggestionList } } },
    async (request) => ({ suggestions: await suggestions.pending(ownerOf(request)) }),
  );
  app.post(
    '/v1/suggestions/:id/answer',
    {
      config: allow('user'),
      schema: {
        summary: 'Approve, rename or decline a suggestion',
        params,
        body: SuggestionAnswer,
        response: { 200: Suggestion },
      },
    },
    (request) => suggestions.answer(ownerOf(request), request.params.id, request.body),
  );
}
