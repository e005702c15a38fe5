import { ServiceError } from '../../shared/protocol/errors.ts';
import { SiteList } from '../../shared/protocol/profiles.ts';
import { Assignment } from '../../shared/protocol/sync.ts';
import { OrbChoice, OrbTitle } from '../../shared/protocol/threads.ts';
import type { Services } from '../services.ts';
import { type App, NO_CONTENT } from './app-type.ts';
import { allow, callerOf } from './authentication.ts';

export function orbRoutes(app: App, { orbs, sites }: Services): void {
  const config = allow('orb');

  app.get(
    '/v1/orb',
    { config, schema: { summary: 'Show what this orb is to run', response: { 200: Assignment } } },
    async (request) => (await orbs.currentAccess(callerOf(request, 'orb'))).assignment,
  );
  app.get(
    '/v1/orb/sites',
    { config, schema: { summary: "List the sites of this orb's profile", response: { 200: SiteList } } },
    async (request) => {
      const { profile } = (await orbs.currentAccess(callerOf(request, 'orb'))).assignment;
      if (!profile) throw new ServiceError('not_found', 'This orb has no profile; choose one with "amp-profile use".');
      return { sites: await sites.list(profile.id) };
    },
  );
  app.put(
    '/v1/orb/profile',
    { config, schema: { summary: "Choose this orb's profile", body: OrbChoice, response: { 200: Assignment } } },
    (request) => orbs.choose(callerOf(request, 'orb'), request.body),
  );
  app.put(
    '/v1/orb/title',
    { config, schema: { summary: "Set the title of this orb's thread", body: OrbTitle, response: NO_CONTENT } },
    async (request, reply) => {
      await orbs.setTitle(callerOf(request, 'orb'), request.body);
      return reply.status(204).send();
    },
  );
  app.delete(
    '/v1/orb',
    {
      config,
      schema: {
        summary: "Delete this orb's thread, if it is temporary or an enrol token made it",
        response: NO_CONTENT,
      },
    },
    async (request, reply) => {
      await orbs.leave(callerOf(request, 'orb'));
      return reply.status(204).send();
    },
  );
}
