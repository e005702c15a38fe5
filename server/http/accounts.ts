import {
  CreatedToken,
  CreatedUser,
  Me,
  NewToken,
  NewUser,
  Settings,
  SettingsPatch,
  TokenList,
} from '../../shared/protocol/accounts.ts';
import type { Services } from '../services.ts';
import { type App, NO_CONTENT, orEmpty, idParams as params } from './app-type.ts';
import { allow, callerOf, ownerOf } from './authentication.ts';

export function accountRoutes(app: App, { users, tokens }: Services): void {
  const config = allow('user');

  app.get(
    '/v1/me',
    {
      config: allow('user', 'enrol', 'orb', 'admin'),
      schema: { summary: 'Say whose token this is', response: { 200: Me } },
    },
    (request) => users.describe(callerOf(request, 'user', 'enrol', 'orb', 'admin')),
  );
  app.patch(
    '/v1/settings',
    { config, schema: { summary: "Change the user's settings", body: SettingsPatch, response: { 200: Settings } } },
    (request) => users.updateSettings(ownerOf(request), request.body),
  );
  app.post(
    '/v1/users',
    { config: allow('admin'), schema: { summary: 'Create a user', body: NewUser, response: { 201: CreatedUser } } },
    async (request, reply) => reply.status(201).send(await users.add(request.body.name)),
  );
  app.post(
    '/v1/tokens',
    { config, schema: { summary: 'Create a token', body: orEmpty(NewToken), response: { 201: CreatedToken } } },
    async (request, reply) => reply.status(201).send(await tokens.create(ownerOf(request), request.body)),
  );
  app.get(
    '/v1/tokens',
    { config, schema: { summary: 'List tokens and browser sessions', response: { 200: TokenList } } },
    async (request) => ({ tokens: await tokens.list(ownerOf(request)) }),
  );
  app.delete(
    '/v1/tokens/:id',
    {
      config,
      schema: { summary: 'Revoke a token, and those of the threads that it made', params, response: NO_CONTENT },
    },
    async (request, reply) => {
      await tokens.revoke(ownerOf(request), request.params.id);
      return reply.status(204).send();
    },
  );
}
